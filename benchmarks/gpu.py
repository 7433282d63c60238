"""The solvers on an accelerator. It needs PyTorch and the library's dependencies, but not the service's:

PYTHONPATH=model python -m benchmarks.gpu

With no accelerator it runs small sizes on the CPU, which checks the script and measures nothing of use.
"""

import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import jax
import numpy as np
import torch

from benchmarks.ours import bare_fit
from benchmarks.problems import Problem, categorical, dense, zipf_sparse
from benchmarks.timing import best_time, milliseconds, print_table
from logitfit.data import Examples, Matrix

DEVICE, TORCH_DEVICE = ("cpu", "cpu") if jax.default_backend() == "cpu" else ("gpu", "cuda")


def _fit(problem: Problem, device: str = DEVICE, **options: object):
    hyperparameters = replace(problem.spec.hyperparameters, **options)
    return bare_fit(problem, replace(problem.spec, device=device, hyperparameters=hyperparameters))


def agreement() -> Iterator[list[str]]:
    numbers = dense(100_000, 150, 0.9)
    for name, problem, options in [
        *((solver, numbers, {"solver": solver}) for solver in ("auto", "newton", "lbfgs")),
        ("gd", numbers, {"epochs": 100}),
        ("lasso", replace(numbers, lasso=0.002), {}),
        ("categories", categorical(100_000), {}),
        ("sparse", zipf_sparse(20_000, 10_000), {}),
    ]:
        here, on_cpu = (_fit(problem, device, **options).estimate.theta for device in (DEVICE, "cpu"))
        yield [name, f"{np.abs(here - on_cpu).max():.1e}"]


def _torch_lbfgs(problem: Problem, iterations: int) -> tuple[float, np.ndarray]:
    """In float64, with the gradient written out, and the copy from the host included as it is in ours."""
    X = torch.from_numpy(problem.numbers.T).to(TORCH_DEVICE)
    y = torch.from_numpy(problem.y).to(TORCH_DEVICE, torch.float64)
    theta = torch.zeros(1 + len(X), dtype=torch.float64, device=TORCH_DEVICE)

    def loss() -> torch.Tensor:
        margins = theta[1:] @ X + theta[0]
        residuals = (torch.sigmoid(margins) - y) / len(y)
        theta.grad = torch.cat([residuals.sum()[None], X @ residuals + problem.ridge * theta[1:]])
        mean = torch.nn.functional.binary_cross_entropy_with_logits(margins, y)
        return mean + problem.ridge * theta[1:] @ theta[1:] / 2

    exact = {"tolerance_grad": 0, "tolerance_change": 0, "max_eval": 10 * iterations}
    torch.optim.LBFGS(
        [theta], max_iter=iterations, history_size=10, line_search_fn="strong_wolfe", **exact
    ).step(loss)
    result = theta.cpu().numpy()
    return result[0], result[1:]


def against_torch(rows: int) -> Iterator[list[str]]:
    for correlation in (0.0, 0.9):
        problem = dense(rows, 100, correlation)
        equation, iterations = _fit(problem).equation, 5
        optimum = problem.objective(equation.alpha, equation.beta)
        while problem.objective(*_torch_lbfgs(problem, iterations)) > optimum + 1e-8 and iterations < 5000:
            iterations += max(1, iterations // 8)
        ours, theirs = (
            best_time(partial(_fit, problem)),
            best_time(partial(_torch_lbfgs, problem, iterations)),
        )
        yield [
            f"{rows:,} × 100, correlation {correlation}",
            milliseconds(ours),
            milliseconds(theirs),
            f"{theirs / ours:.1f}×",
        ]


def _float32(rows: int, width: int) -> Problem:
    """Drawn in threads, which `dense` is too slow for at this size."""
    columns = np.empty((width, rows), np.float32)

    def draw(index: int) -> None:
        np.random.default_rng(index).standard_normal(out=columns[index], dtype=np.float32)

    with ThreadPoolExecutor() as pool:
        list(pool.map(draw, range(width)))
    margins = np.full(width, 1.5 / np.sqrt(width), np.float32) @ columns
    return Problem((np.random.default_rng(width).logistic(size=rows) < margins).astype(np.int8), columns.T)


def _row_major(problem: Problem) -> Problem:
    vars(problem)["examples"] = Examples(Matrix(np.ascontiguousarray(problem.numbers)), problem.y)
    return problem


def against_the_cpu(shrink: int) -> Iterator[list[str]]:
    million = 1_000_000 // shrink
    for name, make in {
        "1M × 100 float32": lambda: _float32(million, 100),
        "4M × 100 float32": lambda: _float32(4 * million, 100),
        "The same, as a row-major matrix": lambda: _row_major(_float32(4 * million, 100)),
        "4M × 100 with standard errors": lambda: replace(_float32(4 * million, 100), with_errors=True),
        "400k × 1,000 with standard errors": lambda: replace(
            _float32(million * 2 // 5, 1000), with_errors=True
        ),
        "1M × 100, lasso": lambda: replace(_float32(million, 100), lasso=0.002),
        "5M × (10 numbers + 10 categories)": lambda: categorical(5 * million),
        "1M × 100k sparse": lambda: zipf_sparse(million, million // 10),
    }.items():
        problem = make()
        began = time.perf_counter()
        _fit(problem)
        first = time.perf_counter() - began
        _fit(problem, "cpu")
        here, on_cpu = (best_time(partial(_fit, problem, device), 1.0) for device in (DEVICE, "cpu"))
        yield [name, *map(milliseconds, (first, here, on_cpu)), f"{on_cpu / here:.1f}×"]


def large_float32(rows: int) -> Iterator[list[str]]:
    problem = _float32(rows, 128)
    fitted = _fit(problem)
    design, theta, objective = fitted.setup.design, fitted.estimate.theta, fitted.setup.objective
    yield [f"Fit of {rows:,} × 128 float32, with the copy", milliseconds(best_time(partial(_fit, problem)))]
    yield ["The same on the CPU", milliseconds(best_time(partial(_fit, problem, "cpu"), 6.0))]
    copy = best_time(
        lambda: jax.block_until_ready([shard.dense for shard in design.of(design.blocks).shards])
    )
    yield ["The copy from the host alone", milliseconds(copy)]
    probe = jax.device_put(np.ones(problem.numbers.size // 4, np.float32), design.layout.devices[0])
    bandwidth = 2 * probe.nbytes / best_time(lambda: (probe + 1).block_until_ready())
    achieved = (
        problem.numbers.nbytes / best_time(partial(objective.evaluate, theta)) / len(design.layout.devices)
    )
    yield [
        "A pass, per device",
        f"{achieved / 1e9:.0f} GB/s, {achieved / bandwidth:.0%} of {bandwidth / 1e9:.0f} GB/s",
    ]


def main() -> None:
    shrink = 100 if "--quick" in sys.argv or DEVICE == "cpu" else 1
    print(f"Device: {jax.devices()[0].device_kind}")
    print_table(["Solver", "Largest difference from the CPU"], agreement())
    print_table(["Problem", "GPU, first", "GPU, warm", "CPU, warm", "Speed-up"], against_the_cpu(shrink))
    print_table(["Problem", "Ours", "PyTorch L-BFGS", "Speed-up"], against_torch(4_000_000 // shrink))
    print_table(["Measure", "Result"], large_float32(19_500_000 // shrink))


if __name__ == "__main__":
    main()
