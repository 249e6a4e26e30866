"""What a CUDA graph and float16 require of the converted networks. None of this needs a GPU."""

import cv2
import pytest

from mattestream.models.registry import REGISTRY
from tests import needs
from tests.gpus import has_gpu
from tests.images import decode


@pytest.fixture
def torch():
    has_gpu()
    import torch

    return torch


def load_network(name, device, dtype):
    from mattestream.backends.cuda.network import Network

    return Network(REGISTRY[name], needs.require_model(name), device, dtype)


def test_recurrent_network_copies_nothing_between_host_and_device(torch):
    """Either direction would stop a graph capture. A meta tensor has no values, so reading one raises."""
    from torch.utils._python_dispatch import TorchDispatchMode
    from torch.utils._pytree import tree_leaves

    operator_devices = set()

    class DeviceRecorder(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
            result = operator(*arguments, **(keywords or {}))
            tensors = filter(torch.is_tensor, tree_leaves((arguments, keywords, result)))
            operator_devices.add(frozenset(tensor.device.type for tensor in tensors))
            return result

    network = load_network("rvm", torch.device("meta"), torch.float16)
    images = torch.empty((2, 288, 512, 3), dtype=torch.uint8, device="meta")
    _, state = network(images, None)
    with DeviceRecorder():
        network(images, state)
    assert {"meta"} in operator_devices
    assert {"meta", "cpu"} not in operator_devices


def test_float16_matte_stays_close_to_float32(torch):
    portrait = decode(needs.require_data("stills/portrait_1080p.jpg").read_bytes())
    image = torch.tensor(cv2.resize(portrait, (256, 144), interpolation=cv2.INTER_AREA))[None]

    def compute_matte(dtype):
        network, state = load_network("rvm", torch.device("cpu"), dtype), None
        for shift in (6, 3, 0):
            coefficients, state = network(image.roll(shift, 2), state)
        return (coefficients[..., 3] * image.float().mean(3) / 255 + coefficients[..., 7]).clamp(0, 1)

    expected = compute_matte(torch.float32)
    assert 0.1 < expected.mean() < 0.5
    assert (compute_matte(torch.float16) - expected).abs().mean() < 0.001
