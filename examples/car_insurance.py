"""Price car insurance with a Poisson GLM, a pruned tree and a booster, and compare the three.

The policies are synthetic: `simulate` makes them up. To use real ones, pass the path of a Parquet
file with the same columns, which are those of `dataCar` in the R package insuranceData.
"""

import sys

import numpy as np
import polars as pl

import hornbeam as hb

FEATURES = ["veh_value", "veh_body", "veh_age", "gender", "area", "agecat"]


def simulate(n: int = 20_000, seed: int = 0) -> pl.DataFrame:
    """Claims fall with age and rise in area F. Young drivers of dear cars claim most of all."""
    rng = np.random.default_rng(seed)
    age, area = rng.integers(1, 7, n), rng.choice(list("ABCDEF"), n)
    value, years = rng.lognormal(0.4, 0.6, n), rng.uniform(0.05, 1, n)
    rate = 0.2 * np.exp(-0.1 * age + 0.4 * (area == "F") + 1.2 * ((age <= 2) & (value > 2)))
    claims = rng.poisson(rate * years)
    return pl.DataFrame(
        {
            "veh_value": value,
            "veh_body": rng.choice(["HBACK", "SEDAN", "STNWG", "UTE"], n, p=[0.3, 0.35, 0.25, 0.1]),
            "veh_age": rng.integers(1, 5, n),
            "gender": rng.choice(["F", "M"], n),
            "area": area,
            "agecat": age,
            "exposure": years,
            "numclaims": claims,
            "claimcst0": rng.gamma(0.8 * claims, 2400),
        }
    )


policies = pl.read_parquet(sys.argv[1]) if len(sys.argv) > 1 else simulate()
table = policies.select(*FEATURES, "exposure", "numclaims")
n_claims, years = table["numclaims"].sum(), table["exposure"].sum()
origin = f"policies from {sys.argv[1]}" if len(sys.argv) > 1 else "synthetic policies"
print(f"{table.height:,} {origin}, with {n_claims:,} claims in {years:,.0f} years.")

models = {
    "flat rate": hb.DecisionTreeRegressor(criterion="poisson", max_depth=0),
    "GLM": hb.GLM(family="poisson"),
    "pruned tree": hb.DecisionTreeRegressor(criterion="poisson", min_samples_leaf=200, cv=5),
    "booster": hb.BoosterRegressor(objective="poisson", max_depth=2),
}
comparison = hb.compare(models, table, "numclaims", exposure="exposure")
for model in models.values():
    model.fit(table, "numclaims", exposure="exposure")

# The pure premium is the claims expected in a year, times the mean cost of a claim.
cost = policies["claimcst0"].sum() / n_claims
quotes = table.select(FEATURES).head(5)
quotes = quotes.with_columns(
    pl.Series(name, (cost * model.predict(quotes, exposure=1)).round().astype(int))
    for name, model in models.items()
)

with pl.Config(
    tbl_rows=-1,
    tbl_cols=-1,
    tbl_width_chars=120,
    tbl_formatting="ASCII_MARKDOWN",
    tbl_hide_dataframe_shape=True,
    tbl_hide_column_data_types=True,
    float_precision=4,
):
    print("\nPoisson deviance on held-out policies (lower is better):")
    print(comparison.select("model", "loss", "loss_std", "fit_seconds").sort("loss"))
    print("\nThe GLM's base rate, and what each term multiplies it by:")
    print(models["GLM"].summary(exponentiate=True).select("term", "estimate", "lower", "upper"))
    print("\nThe pruned tree's claims a year:")
    print(models["pruned tree"].rules())
    print(f"\nA year's pure premium for five policies, at {cost:,.0f} a claim:")
    print(quotes)
