"""Models of each arm's loss, shared by the exploration rules."""

from .crossed import Crossed
from .kernel import Kernel
from .model import Model, features_of, fit, predict, predict_mean_std
from .neighbours import Neighbours
from .network import Network, NetworkRidge
from .online_linear import OnlineLinear
from .pooled import Blend, Pooled
from .probit import Probit
from .regressor import Regressor
from .ridge import Ridge
from .stack import Stack
from .trees import Trees
from .waves import Waves

__all__ = [
    "Blend",
    "Crossed",
    "Kernel",
    "Model",
    "Neighbours",
    "Network",
    "NetworkRidge",
    "OnlineLinear",
    "Pooled",
    "Probit",
    "Regressor",
    "Ridge",
    "Stack",
    "Trees",
    "Waves",
    "features_of",
    "fit",
    "predict",
    "predict_mean_std",
]

BY_NAME: dict[str, type[Model]] = {
    "linear": OnlineLinear,
    "ridge": Ridge,
    "probit": Probit,
    "pooled": Pooled,
    "crossed": Crossed,
    "kernel": Kernel,
    "neighbours": Neighbours,
    "trees": Trees,
    "stack": Stack,
    "blend": Blend,
    "waves": Waves,
    "network": Network,
    "network-ridge": NetworkRidge,
}
