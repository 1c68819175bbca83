"""Regression with one regressor: means, a line, tests, assumptions and R squared.

    python one_regressor.py ALL_STARS SAT_GPA [--figures DIRECTORY]

ALL_STARS is the path or URL of a CSV file with the columns HEIGHT and LEAGUE (bball_allstars.csv, from Alex
Cardazzi's ECON 311 at Old Dominion University). SAT_GPA is that of OpenIntro's satgpa, with sat_sum and hs_gpa.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import betahat as bh

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("all_stars")
parser.add_argument("sat_gpa")
parser.add_argument("--figures", type=Path, default=Path("figures"), help="output directory for the figures")
arguments = parser.parse_args()
arguments.figures.mkdir(parents=True, exist_ok=True)


def save_figure(figure, name):
    figure.savefig(arguments.figures / f"{name}.png", dpi=80)
    plt.close(figure)


# The mean is the prediction that minimizes the squared error, and a regression on a constant estimates it.
players = pd.read_csv(arguments.all_stars)
overall_fit = bh.lm("HEIGHT ~ 1", players)
league_fit = bh.lm("HEIGHT ~ 0 + LEAGUE", players)
print(f"Mean height: {overall_fit.coef[0]:.6f}")
print(f"By league: NBA {league_fit.coef['LEAGUENBA']:.6f}, WNBA {league_fit.coef['LEAGUEWNBA']:.6f}")

figure, ax = plt.subplots(layout="constrained")
candidate_heights = np.linspace(68, 84, 161)
groups = [("Everyone", players), *players.groupby("LEAGUE")]
for (name, group), line_style in zip(groups, ["-", "--", ":"], strict=True):
    squared_errors = ((group["HEIGHT"].to_numpy() - candidate_heights[:, None]) ** 2).sum(axis=1)
    mean_fit = bh.lm("HEIGHT ~ 1", group)
    ax.plot(candidate_heights, squared_errors, line_style, label=name)
    ax.plot(mean_fit.coef[0], mean_fit.rss, "ko")
ax.set(xlabel="Guess of height, in inches", ylabel="Sum of squared errors")
ax.legend()
save_figure(figure, "guesses")

# With a regressor, the prediction is a line. Its slope has two textbook forms, and its residuals average zero.
students = pd.read_csv(arguments.sat_gpa)
fit = bh.lm("sat_sum ~ hs_gpa", students)
print(fit.summary())
x, y = students["hs_gpa"], students["sat_sum"]
correlation = bh.cor(students, ["hs_gpa", "sat_sum"]).r[0, 1]
print(f"Intercept {fit.coef[0]:.2f}, slope {fit.coef[1]:.2f}; standard errors {fit.se[0]:.6f} and {fit.se[1]:.6f}")
print(f"cov / var = {x.cov(y) / x.var():.2f}; r sd(y) / sd(x) = {correlation * y.std() / x.std():.2f}")
print(f"Mean residual: {fit.residuals.mean():z.6f}")
save_figure(bh.plot.scatter(students, "sat_sum ~ hs_gpa"), "sat_line")

# The summary tests a slope of zero. Any other value can be tested too.
print(fit.test("hs_gpa = 10"))
print("95% interval of the slope: {:.2f} to {:.2f}".format(*fit.confint()[1]))

# Those tests assume normal errors of equal variance. Robust standard errors do not need equal variance.
save_figure(fit.plot(["qq", "scale_location"]), "sat_assumptions")
print(fit.breusch_pagan())
print(bh.table(fit, fit.with_vcov("HC3"), labels=["Equal variance", "Robust"]))

# Books use "SSE" for both parts of the total. Here ess is the explained sum and rss the residual sum.
print(f"Total {fit.tss:.3f} = explained {fit.ess:.3f} + residual {fit.rss:.3f}; R squared {fit.r_squared:.6f}")

# More noise lowers R squared, but the slope stays near 5.
x, error = np.random.default_rng(1).normal(size=(2, 1000))
figure, axes = plt.subplots(1, 2, figsize=(9, 4), sharey=True, layout="constrained")
for noise_scale, ax in zip((1, 2.5), axes, strict=True):
    simulated = {"x": x, "y": 5 * x + noise_scale * error}
    fit = bh.lm("y ~ x", simulated)
    print(f"Noise {noise_scale}: slope {fit.coef['x']:.3f}, R squared {fit.r_squared:.3f}")
    bh.plot.scatter(simulated, "y ~ x", ax=ax)
    ax.set_title(f"y = 5x + {noise_scale} \N{MULTIPLICATION SIGN} e: R² = {fit.r_squared:.2f}")
save_figure(figure, "noise")
