import torch
from torch import nn

from fpfilters_nn.uncertainty import LOG_VARIANCE_LIMIT, VarianceBranch


def test_fused_convolution_matches_separate_convolutions():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        prediction, log_variance = nn.Sequential(nn.Conv2d(4, 2, 3), nn.Tanh()), nn.Conv2d(4, 2, 3)
        features = torch.randn(2, 4, 9, 9)
    bounded = LOG_VARIANCE_LIMIT * torch.tanh(log_variance(features) / LOG_VARIANCE_LIMIT)
    expected = torch.cat([prediction(features), bounded], dim=1)
    torch.testing.assert_close(VarianceBranch(prediction, log_variance)(features), expected)
