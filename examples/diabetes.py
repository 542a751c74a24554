"""Fit a network to scikit-learn's diabetes data, check it, and update it on a patient's values."""

from sklearn.datasets import load_diabetes

import pymc_npbn as npbn

NAMES = {"s1": "cholesterol", "s2": "ldl", "s3": "hdl", "s4": "ratio", "s5": "triglycerides"}
NAMES |= {"s6": "glucose", "target": "progression"}
# The graph of the UniNet model in github.com/SjoerdGn/copulabayesnet, in its conditioning order.
PARENTS = {
    "cholesterol": ["bp"],
    "ldl": ["bp", "cholesterol", "ratio"],
    "hdl": ["cholesterol", "bp", "bmi", "ratio"],
    "ratio": ["age", "triglycerides", "bmi"],
    "glucose": ["ratio", "triglycerides", "hdl"],
    "progression": ["glucose", "hdl", "ldl", "cholesterol", "triglycerides", "bmi"],
}


def main():
    data = (
        load_diabetes(as_frame=True, scaled=False).frame.drop(columns="sex").rename(columns=NAMES)
    )
    net = npbn.fit(data, [(parent, child) for child in PARENTS for parent in PARENTS[child]])
    for arc in net.arcs:
        print(f"{arc.r:6.2f} +/- {arc.standard_error:.2f}  {arc.label}")
    print(f"\n{npbn.validate(net, data)}\n")

    patients = {
        "anyone": {},
        "bmi 22, glucose 80": {"bmi": 22, "glucose": 80},
        "bmi 35, glucose above 100": {"bmi": 35, "glucose": npbn.Interval(lower=100)},
    }
    print("Progression after a year: mean (5% to 95%)")
    for label, given in patients.items():
        draws = net.condition(given, random_seed=1).posterior["progression"]
        low, high = draws.quantile([0.05, 0.95]).to_numpy()
        print(f"  {label:27}{float(draws.mean()):4.0f} ({low:.0f} to {high:.0f})")


if __name__ == "__main__":
    main()
