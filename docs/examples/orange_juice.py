"""How sales of orange juice respond to price: exploration, four models, and their diagnostics.

    python orange_juice.py https://bcdanl.github.io/data/dominick_oj.csv [--figures DIRECTORY]

The argument is the path or URL of Dominick's orange juice sales (Kilts Center, Chicago Booth).
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

import betahat as bh

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("data")
parser.add_argument("--figures", type=Path, default=Path("figures"), help="output directory for the figures")
arguments = parser.parse_args()
arguments.figures.mkdir(parents=True, exist_ok=True)


def save_figure(figure, name):
    figure.savefig(arguments.figures / f"{name}.png", dpi=80)
    plt.close(figure)


oj = pd.read_csv(arguments.data)

# Explore the data before fitting.
for by in (None, "brand", ["brand", "ad"]):
    print(bh.skim(oj, by), end="\n\n")
print(bh.dummies(oj, "brand").head(), end="\n\n")
correlations = bh.cor(oj)
print(correlations, end="\n\n")
save_figure(correlations.plot(), "juice_correlations")
save_figure(bh.plot.histogram(oj, "log(price)", by="brand"), "juice_prices")
save_figure(bh.plot.histogram(oj, "log(sales)", by="brand"), "juice_sales")
save_figure(bh.plot.scatter(oj, "log(price) ~ log(sales)", by="brand"), "juice_lines")
save_figure(bh.plot.mosaic(oj, "ad", by="brand"), "juice_ads")

# With logarithms on both sides, the slope is the price elasticity of sales.
fits = [
    bh.lm("log(sales) ~ log(price)", oj),  # One line for all brands.
    bh.lm("log(sales) ~ brand + log(price)", oj),  # Each brand has a separate intercept,
    bh.lm("log(sales) ~ brand * log(price)", oj),  # and a separate elasticity,
    bh.lm("log(sales) ~ brand * ad * log(price)", oj),  # and an ad may change both.
]
print(bh.table(*fits))
print("RMSE:", ", ".join(f"{fit.rmse:.7f}" for fit in fits))
save_figure(bh.plot.coefficients(*fits), "juice_coefficients")

# Controlling for brand means using only the part of the price that brand does not predict.
oj["price_residual"] = bh.lm("log(price) ~ brand", oj).residuals
partialled_fit = bh.lm("log(sales) ~ price_residual", oj)
print(f"Partialled out: {partialled_fit.coef['price_residual']:.3f}")

# Absorbing brand as a fixed effect does the same in one step.
absorbed_fit = bh.lm("log(sales) ~ log(price) | brand", oj)
print(f"Absorbed: {absorbed_fit.coef['log(price)']:.3f}")

new_rows = pd.DataFrame({"brand": "tropicana", "price": 2.5, "ad": [0, 1]})
print("Log sales of tropicana at $2.50, without and with an ad:", fits[3].predict(new_rows).round(3))

save_figure(fits[3].plot(), "juice_diagnostics")
