import pytest
import torch

from fpfilters_nn.training.muon import Muon


@pytest.mark.parametrize("shape", [(8, 72), (24, 6)])
@pytest.mark.parametrize("dtype, tolerance", [(torch.bfloat16, 1e-6), (torch.float32, 0.05)])
def test_updates_and_state_match_torch_muon(shape, dtype, tolerance):
    initial, *gradients = torch.randn((4, *shape), generator=torch.Generator().manual_seed(0))
    actual, expected = initial.clone(), initial.clone()
    optimizers = {
        actual: Muon([actual], weight_decay=0.05, dtype=dtype),
        expected: torch.optim.Muon([expected], weight_decay=0.05, ns_steps=4, adjust_lr_fn="match_rms_adamw"),
    }
    for matrix, optimizer in optimizers.items():
        optimizer.param_groups[0]["lr"] = 0.1
        for matrix.grad in gradients:
            optimizer.step()
    assert (actual - expected).norm() <= tolerance * (expected - initial).norm()
    # Stored training states use the key names of torch's optimizer state.
    torch.testing.assert_close(optimizers[actual].state[actual], optimizers[expected].state[expected])
