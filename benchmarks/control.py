"""Gymnasium's classic control problems, learned through tiles with the defaults."""

import time
from concurrent.futures import ProcessPoolExecutor

import offpac


def learn(name):
    began = time.perf_counter()
    result = offpac.train(f"gym:{name}")
    each = ", ".join(f"{x:.0f}" for x in result.series["episode_return"][:, -1])
    return f"{name}: {result.episode_return:.1f} ({each}) in {time.perf_counter() - began:.0f} s"


if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        print(*pool.map(learn, ["Acrobot-v1", "CartPole-v1", "MountainCar-v0"]), sep="\n")
