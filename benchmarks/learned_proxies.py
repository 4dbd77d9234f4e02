"""L2X on its paper's synthetic tasks; knowledge distillation and DarkSight on MNIST."""

import time
from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
import torch
from openTSNE import TSNE
from scipy.special import expit
from sklearn.utils import shuffle
from torch import nn

from aid_nb.core.rows import Array
from aid_nb.data.datasets import load_mnist
from aid_nb.proxies.darksight import DarkSight, neighbour_distance
from aid_nb.proxies.knowledge_distillation import KnowledgeDistillation
from aid_nb.proxies.l2x import L2X
from aid_nb.proxies.training import perceptron, seeded, train
from benchmarks.results import arguments, save

Row = dict[str, Any]
TEACHER_DIGITS = 5000


def orange_skin(x: Array) -> Array:
    return (x[:, :4] ** 2).sum(axis=1) - 4


def additive(x: Array) -> Array:
    """With the constants of the authors' released code."""
    return -100 * np.sin(0.2 * x[:, 0]) + abs(x[:, 1]) + x[:, 2] + np.exp(-x[:, 3]) - 2.4


# Each task's logit, and how many features a row's answer depends on.
TASKS = {
    "xor": (lambda x: x[:, 0] * x[:, 1], 2),
    "orange skin": (orange_skin, 4),
    "additive": (additive, 4),
    "switch": (lambda x: np.where(x[:, 9] > 0, orange_skin(x), additive(x[:, 4:])), 5),
}
TRAINING = {"default": {}, "joint only": {"warm_up": False, "exploration": 0}}


def l2x(seed: int, n_rows: int, steps: int) -> Iterator[Row]:
    for (task, (logit, k)), (training, options) in product(TASKS.items(), TRAINING.items()):
        rng = np.random.default_rng([seed, 1])
        X = rng.normal(size=(n_rows + 2000, 10))
        truth = np.tile(np.arange(10) < k, (len(X), 1))
        if task == "switch":
            X[:, 9] += rng.choice([-3, 3], len(X))
            truth = (np.arange(10) // 4 == (X[:, 9:] <= 0)) | (np.arange(10) == 9)
        start = time.process_time()
        proxy = L2X(lambda x, f=logit: expit(f(x)), n_features=k, steps=steps, random_state=seed, **options)
        why, truth = proxy.fit(X[:n_rows]).explain(X[n_rows:]), truth[n_rows:]
        yield {
            "task": task,
            "training": training,
            "seed": seed,
            "best": (k + 1) / 2,
            "median rank": why.ranks.where(truth).median(axis=1).mean(),
            "recall": why.selected.to_numpy()[truth].mean(),
            "agreement": np.mean(proxy.predict(X[n_rows:]) == (logit(X[n_rows:]) > 0)),
            "cpu seconds": time.process_time() - start,
        }


def digit_teacher(seed: int) -> tuple[nn.Sequential, Array, Array]:
    """A network that returns probabilities, and the digits that it has not seen."""
    mnist = load_mnist()
    images, digits = shuffle(mnist.X, mnist.y.to_numpy(), random_state=seed)
    with seeded(seed):
        network = nn.Sequential(nn.Flatten(), perceptron(784, 256, 10))

        def loss(rows: Array) -> torch.Tensor:
            return nn.functional.cross_entropy(
                network(torch.tensor(images[rows])), torch.tensor(digits[rows])
            )

        train(
            loss, network.parameters(), n_rows=TEACHER_DIGITS, steps=600, batch_size=128, learning_rate=3e-3
        )
    return nn.Sequential(network, nn.Softmax(dim=1)), images[TEACHER_DIGITS:], digits[TEACHER_DIGITS:]


def distillation(
    seed: int, teacher: nn.Module, images: Array, digits: Array, sizes: list[int]
) -> Iterator[Row]:
    with seeded(seed):
        student = nn.Sequential(nn.Flatten(), nn.Linear(784, 32), nn.ReLU(), nn.Linear(32, 10))
    test, truth = images[2000:], digits[2000:]
    losses = {
        "hard labels": {"soft_weight": 0},
        "teacher, T = 1": {"soft_weight": 1, "temperature": 1},
        "teacher, T = 4": {"soft_weight": 1},
        "mixed, T = 4": {},
    }
    teacher_accuracy = np.mean(teacher(torch.tensor(test)).argmax(dim=1).numpy() == truth)
    for n, (loss, options) in product(sizes, losses.items()):
        pupil = KnowledgeDistillation(teacher, student=student, random_state=seed, **options)
        accuracy = np.mean(pupil.fit(images[:n], digits[:n]).predict(test) == truth)
        yield {"seed": seed, "digits": n, "loss": loss, "accuracy": accuracy, "teacher": teacher_accuracy}


def darksight(seed: int, teacher: nn.Sequential, images: Array, n: int) -> Iterator[Row]:
    start = time.process_time()
    sight = DarkSight(teacher, random_state=seed).fit(images[:n])
    seconds, new = time.process_time() - start, images[n:][:2000]
    yield {
        "seed": seed,
        "map": "DarkSight",
        "cpu seconds": seconds,
        "agreement": sight.agreement_,
        "agreement on new digits": np.mean(
            sight.predict(new) == teacher(torch.tensor(new)).argmax(1).numpy()
        ),
    } | m_k(sight.points_, sight.answers_)
    logits = teacher[0](torch.tensor(images[:n])).detach().numpy()
    for name, values in {"t-SNE on probabilities": sight.answers_, "t-SNE on logits": logits}.items():
        start = time.process_time()
        points = np.asarray(TSNE(random_state=seed).fit(values))
        seconds = time.process_time() - start
        yield {"seed": seed, "map": name, "cpu seconds": seconds} | m_k(points, sight.answers_)


def m_k(points: Array, answers: Array) -> Row:
    return {f"M_{k}": neighbour_distance(points, answers, k) for k in (1, 3, 10, 30, 100)}


def main() -> None:
    quick = arguments(__doc__).parse_args().quick
    seeds = range(1 if quick else 3)
    n_rows, steps, sizes, n_mapped = (1000, 50, [50], 300) if quick else (10_000, 1000, [50, 200, 1000], 3000)
    ranks = [row for seed in seeds for row in l2x(seed, n_rows, steps)]
    save("l2x", ranks, settings={"rows": n_rows, "steps": steps}, quick=quick)
    students, maps = [], []
    for seed in seeds:
        teacher, images, digits = digit_teacher(seed)
        students += distillation(seed, teacher, images, digits, sizes)
        maps += darksight(seed, teacher, images, n_mapped)
    save("knowledge_distillation", students, settings={"teacher digits": TEACHER_DIGITS}, quick=quick)
    save("darksight", maps, settings={"digits": n_mapped}, packages=["openTSNE"], quick=quick)


if __name__ == "__main__":
    main()
