"""The stand-in must refuse what CUDA refuses, or the tests that run on it show nothing."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from mcm.hardware import resolve_device

pytestmark = pytest.mark.cuda


@pytest.fixture
def numbers():
    return torch.arange(4.0, device="cuda")


def test_results_and_gradients_stay_on_the_device(numbers):
    layer = torch.nn.Linear(4, 2).to("cuda")
    layer(numbers)[:1].sum().backward()
    assert layer.weight.grad.is_cuda
    assert layer.weight.grad.cpu().numpy().tolist() == [[0, 1, 2, 3], [0, 0, 0, 0]]
    assert not torch.zeros(2).is_cuda


@pytest.mark.parametrize(
    "mistake",
    [
        lambda x: x + torch.ones(4),
        lambda x: torch.cat([x, torch.ones(4)]),
        lambda x: torch.zeros(()).add_(x.sum()),
        lambda x: torch.ones(4)[x.long()],
        lambda x: torch.nn.Linear(4, 2)(x),
        lambda x: x.numpy(),
        lambda x: torch.rand(2, generator=torch.Generator(), device=x.device),
    ],
)
def test_mixed_devices_are_refused(numbers, mistake):
    with pytest.raises((RuntimeError, TypeError), match="device"):
        mistake(numbers)


@pytest.mark.usefixtures("stand_in")  # On a real GPU, a broken capture can spoil the tests after it.
@pytest.mark.parametrize(
    "wait",
    [
        lambda x: x.sum().item(),
        lambda x: bool(x[0]),
        lambda x: x.tolist(),
        lambda x: x.cpu(),
        lambda x: x.nonzero(),
        lambda x: x[x > 1],
        lambda x: x[[0, 2]],
        lambda x: torch.tensor([1.0], device=x.device),
        lambda x: x.copy_(torch.ones(4)),
        lambda x: torch.cuda.synchronize(),
    ],
)
def test_a_capture_may_not_wait_for_the_host(numbers, wait):
    wait(numbers)
    with pytest.raises(RuntimeError, match="capturing"), torch.cuda.graph(torch.cuda.CUDAGraph()):
        wait(numbers)


def test_a_capture_executes_nothing_and_a_replay_runs_no_python(numbers):
    graph, factor = torch.cuda.CUDAGraph(), torch.tensor(2.0)
    with torch.cuda.graph(graph):
        total = numbers.mul_(factor).sum()
    assert numbers.tolist() == [0, 1, 2, 3]
    factor.fill_(100)
    graph.replay()
    graph.replay()
    assert (numbers.tolist(), total.item()) == ([0, 4, 8, 12], 24)


def product_graph(numbers):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        numbers.copy_((numbers.view(2, 2) @ numbers.view(2, 2)).ravel())
    return graph


def test_destroying_a_graph_frees_the_workspace_that_another_uses_and_the_error_sticks(stand_in, numbers):
    first, second = product_graph(numbers), product_graph(numbers)
    second.replay()
    assert numbers.tolist() == [2, 3, 6, 11]
    del first
    for call in (second.replay, numbers.sum, torch.cuda.synchronize, torch.cuda.empty_cache):
        with pytest.raises(torch.AcceleratorError, match="illegal memory access"):
            call()


@pytest.mark.slow
def test_other_threads_and_processes_have_the_device_unless_it_is_hidden(stand_in):
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(lambda: torch.ones(1, device="cuda").is_cuda).result()
    script = (
        "import os, torch; print(torch.cuda.device_count()); os.environ['CUDA_VISIBLE_DEVICES'] = ''; "
        "print(torch.cuda.is_available()); torch.ones(1, device='cuda')"
    )
    child = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    count, available = child.stdout.split()
    assert (int(count), available) == (torch.cuda.device_count(), "False")
    assert "No CUDA GPUs" in child.stderr
    assert resolve_device("auto") == "cuda"
