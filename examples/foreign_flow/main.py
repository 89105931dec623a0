"""Another team's Prefect project, whose own packages are also named flows and tasks."""

from flows.nightly import nightly

if __name__ == "__main__":
    print(f"test AUC: {nightly():.3f}")
