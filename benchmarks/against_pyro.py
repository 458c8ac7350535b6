"""A step of the VAE beside Pyro's and NumPyro's, each in processes of its own, in turn."""

from against_pytorch import ratio, run

ROUNDS = 5


def main() -> None:
    sides = {
        "pyro": ("pyro", {}),
        "numpyro": ("numpyro", {}),
        "numba": ("brickutils", {"BRICKUTILS_BACKEND": "numba"}),
        "jax": ("brickutils", {"BRICKUTILS_BACKEND": "jax"}),
    }
    results: dict[str, list[dict]] = {side: [] for side in sides}
    for _ in range(ROUNDS):
        for side, (framework, environment) in sides.items():
            results[side].append(run("vae_step.py", framework, **environment))
    print("| Back end | ÷ Pyro, target 0.3 | ÷ NumPyro, target 1.0 |\n| --- | --- | --- |")
    for backend in ("numba", "jax"):
        ratios = (ratio(results[backend], results[other]) for other in ("pyro", "numpyro"))
        print(f"| `{backend}` | {' | '.join(ratios)} |")


if __name__ == "__main__":
    main()
