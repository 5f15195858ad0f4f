import copy

import pytest
import torch
from torch import nn

from fpfilters_nn import add_dropout, add_variance_branch, monte_carlo, regression_loss


@pytest.fixture
def user_module():
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv2d(1, 8, 1), nn.BatchNorm2d(8), nn.ReLU(), nn.Conv2d(8, 1, 1))


def test_variance_is_that_of_a_bernoulli_mask():
    module = nn.Sequential(nn.Conv2d(1, 1, 1, bias=False), nn.Conv2d(1, 1, 1, bias=False))
    for weight in module.parameters():
        nn.init.ones_(weight)
    mean, variance = monte_carlo(add_dropout(module, rate=0.2), torch.ones(1, 1, 200, 200), samples=5)
    assert float(mean.mean()) == pytest.approx(1, abs=0.01)
    assert float(variance.mean()) == pytest.approx(0.2 / 0.8 * 4 / 5, rel=0.03)


def test_sampling_depends_on_the_seed_but_not_on_the_batch(user_module):
    add_dropout(user_module)
    images = torch.randn(3, 1, 8, 8)
    first, repeated, other = (monte_carlo(user_module, images, seed=seed)[1] for seed in (1, 1, 2))
    assert torch.equal(first, repeated) and not torch.allclose(first, other)
    torch.testing.assert_close(monte_carlo(user_module, images[2:], seed=1)[1], first[2:])


def test_sampling_preserves_batch_norm_statistics_modes_and_global_rng_state(user_module):
    add_dropout(user_module).train()
    images = 5 + torch.randn(2, 1, 8, 8)
    weights, rng_state = copy.deepcopy(user_module.state_dict()), torch.get_rng_state()
    while_training = monte_carlo(user_module, images)
    torch.testing.assert_close(user_module.state_dict(), weights, rtol=0, atol=0)
    assert torch.equal(torch.get_rng_state(), rng_state)
    assert all(layer.training for layer in user_module.modules())
    torch.testing.assert_close(monte_carlo(user_module.eval(), images), while_training)


def test_dropout_is_on_in_training_and_off_in_evaluation(user_module):
    images = torch.randn(2, 1, 8, 8)
    expected = user_module.eval()(images)
    assert torch.equal(add_dropout(user_module)(images), expected)
    assert not torch.equal(user_module.train()(images), user_module(images))


def test_variance_branch_learns_input_dependent_noise(user_module):
    add_variance_branch(user_module, "3")
    images = torch.randint(0, 2, (1, 1, 50, 50)).float()
    target = images + torch.where(images > 0, 0.8, 0.2) * torch.randn_like(images)
    optimizer = torch.optim.Adam(user_module.parameters(), lr=0.02)
    for _ in range(200):
        prediction, log_variance = user_module(images).chunk(2, dim=1)
        optimizer.zero_grad()
        regression_loss(prediction, log_variance, target).backward()
        optimizer.step()
    sigma = torch.exp(log_variance.detach() / 2)
    assert [float(sigma[images == level].mean()) for level in (0, 1)] == pytest.approx([0.2, 0.8], rel=0.1)


def test_invalid_arguments_raise_value_error(user_module):
    with pytest.raises(ValueError, match="add_dropout"):
        monte_carlo(user_module, torch.zeros(1, 1, 4, 4))
    with pytest.raises(ValueError, match="last_layer"):
        add_variance_branch(user_module, "head")
    with pytest.raises(ValueError, match="pass a branch"):
        add_variance_branch(user_module, "2")
    with pytest.raises(ValueError, match="rate"):
        add_dropout(user_module, rate=1)
