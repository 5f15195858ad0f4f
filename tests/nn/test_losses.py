import numpy as np
import pytest
import torch
from scipy import special, stats

from fpfilters_nn import classification_loss, regression_loss


def fit_sigma(loss):
    log_variance = torch.zeros((), requires_grad=True)
    optimizer = torch.optim.Adam([log_variance], betas=(0.7, 0.9))
    for step in range(120):
        optimizer.param_groups[0]["lr"] = 0.2 * (1 - step / 120)
        optimizer.zero_grad()
        loss(log_variance).backward()
        optimizer.step()
    return float(torch.exp(log_variance.detach() / 2))


@pytest.mark.parametrize("sigma", [0.1, 0.5, 3.0])
def test_regression_loss_recovers_the_noise(sigma):
    torch.manual_seed(0)
    truth = torch.randn(5000)
    target = truth + sigma * torch.randn(5000)
    assert fit_sigma(lambda s: regression_loss(truth, s.expand(5000), target)) == pytest.approx(sigma, rel=0.05)


@pytest.mark.parametrize("sigma", [1.5, 2.5])
def test_classification_loss_recovers_the_noise_on_the_logits(sigma):
    torch.manual_seed(0)
    logits = 2 * torch.randn(1, 2, 50, 60)
    target = torch.distributions.Categorical(logits=(logits + sigma * torch.randn_like(logits)).movedim(1, -1)).sample()
    sigma_estimate = fit_sigma(lambda s: classification_loss(logits, s.expand_as(logits), target, samples=50))
    assert sigma_estimate == pytest.approx(sigma, rel=0.15)


def test_regression_loss_is_the_gaussian_likelihood():
    mean, log_variance, target = np.random.default_rng(0).normal(size=(3, 20))
    expected = -stats.norm.logpdf(target, mean, np.exp(log_variance / 2)).mean() - np.log(2 * np.pi) / 2
    assert float(regression_loss(*map(torch.tensor, (mean, log_variance, target)))) == pytest.approx(expected)


def test_classification_loss_is_the_integral_over_the_noise():
    torch.manual_seed(0)
    logits, target = torch.tensor([0.0, 2.0]).view(1, 2, 1, 1), torch.zeros(1, 1, 1, dtype=torch.long)
    expected = -np.log(stats.norm(-2, np.sqrt(2)).expect(special.expit))
    assert float(classification_loss(logits, 0 * logits, target, samples=100_000)) == pytest.approx(expected, rel=0.01)


def test_shapes_that_would_broadcast_are_rejected():
    maps = torch.zeros(2, 1, 4, 4)
    with pytest.raises(ValueError, match="shapes"):
        regression_loss(maps, maps, maps[:, 0])
    with pytest.raises(ValueError, match="shapes"):
        classification_loss(maps, maps, maps)
