"""The exact policy tree beside STreeD, and on a million rows."""

import numpy as np
from harness import peak_megabytes, peer, publish, timed
from pandas import DataFrame

import forwhom as fw
from forwhom.data.simulate import study

WORKLOADS = [("survey", 9052, 2), ("survey", 9052, 3), ("smooth", 10_000, 2), ("smooth", 10_000, 3)]


def workload(design, n):
    table = study(design, n)
    X = np.floor(table.filter(like="x").to_numpy() * (32 if design == "smooth" else 1))
    gain = (4 * (table["w"] - 0.5) * (table["y"] - table["y"].mean())).to_numpy()
    return X, np.column_stack([np.zeros(n), gain - gain.mean()])


def total(rewards, actions):
    return rewards[np.arange(len(rewards)), actions].sum()


def ours(X, rewards, depth, repeats):
    """From the raw columns: encoding and binning count against us."""
    tree, seconds = timed(lambda: fw.PolicyTree(depth).fit(X, rewards), repeats)
    return total(rewards, tree.predict(X)), seconds


def streed(X, rewards, depth, repeats):
    found = peer("streed_tree", X=X, rewards=rewards, depth=depth, repeats=repeats)
    return total(rewards, found["actions"]), found["seconds"]


def main():
    ours(*workload("survey", 200), 3, 1)  # compile
    rows = []
    for design, n, depth in WORKLOADS:
        X, rewards = workload(design, n)
        reward, seconds = ours(X, rewards, depth, 5)
        peer_reward, peer_seconds = streed(X, rewards, depth, 5 if design == "survey" else 1)
        rows.append(
            {
                "workload": f"{design}, {n:,} x {X.shape[1]}, depth {depth}",
                "seconds": seconds,
                "streed_seconds": peer_seconds,
                "speedup": peer_seconds / seconds,
                "optimum": f"{reward:.6f}",
                "streed_optimum": f"{peer_reward:.6f}",
            }
        )
    reward, seconds = ours(*workload("smooth", 1_000_000), 2, 1)
    large = {"seconds": seconds, "optimum": f"{reward:.6f}", "peak_megabytes": peak_megabytes()}
    rows.append({"workload": "smooth, 1,000,000 x 20, depth 2", **large})
    publish("policy_speed", DataFrame(rows))


if __name__ == "__main__":
    main()
