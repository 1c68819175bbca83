# Writes summaries.json: the text of R's summary and short print, after the call.
# Usage, from this directory: Rscript summaries.R
source("fixture.R")
options(useFancyQuotes = FALSE)
set.seed(1)

n <- 40
data <- data.frame(x = rnorm(n), z = rnorm(n), p = runif(n, 1, 5), g = sample(c("a", "b", "c"), n, TRUE),
                   h = sample(c("no", "yes"), n, TRUE), b = runif(n) < 0.5, w = runif(n, 0.5, 2), noise = rnorm(n))
data <- within(data, {
  y <- 2 + x + 0.35 * z + (g == "b") + rnorm(n)
  sharp <- 1 + 3 * x + 0.0004 * z + rnorm(n) / 1000
  v <- replace(w, c(2, 9, 30), 0)
  gaps <- replace(z, c(3, 11, 25), NA)
  gap <- replace(p, 2, NA)
  household_income_in_thousands_of_dollars <- exp(z + 4)
})

extract_lines_from <- function(lines, pattern) {
  lines <- trimws(lines[grep(pattern, lines)[1]:length(lines)], "right")
  I(lines[seq_len(max(which(lines != "")))])
}

describe_model <- function(formula, rows = n, weights = NULL) {
  fit <- fit_in_r(formula, data[seq_len(rows), ], weights)
  options(width = 200)
  long <- capture.output(print(summary(fit)))
  options(width = 80)
  list(formula = formula, rows = rows, weights = weights, summary = extract_lines_from(long, "Residuals:$"),
       short = extract_lines_from(capture.output(print(fit)), "^(Coefficients:|No coefficients)"))
}

write_fixture("summaries.json", data = json_columns(data), list(
  describe_model("y ~ x"),
  describe_model("y ~ x + z + g"),
  describe_model("y ~ g * h * x"),
  describe_model("y ~ b * log(p)"),
  describe_model("y ~ poly(x, 3)"),
  describe_model("noise ~ p"),
  describe_model("y ~ x + z", weights = "w"),
  describe_model("y ~ x + g", weights = "v"),
  describe_model("y ~ x + z + I(x + z)"),
  describe_model("y ~ x + I(2 * x) + g + I(g == 'b') + z"),
  describe_model("y ~ x + gaps"),
  describe_model("y ~ x + gap"),
  describe_model("y ~ gaps + I(-gaps) + gap", weights = "w"),
  describe_model("y ~ 0 + x"),
  describe_model("y ~ g + x - 1", weights = "w"),
  describe_model("y ~ 1"),
  describe_model("gaps ~ 1", weights = "w"),
  describe_model("y ~ 0"),
  describe_model("y ~ x + offset(z)"),
  describe_model("y ~ x", rows = 8),
  describe_model("y ~ x", rows = 7),
  describe_model("y ~ x", rows = 3),
  describe_model("y ~ x + gaps", rows = 6),
  describe_model("y ~ x", rows = 5, weights = "w"),
  describe_model("y ~ x + z", rows = 3),
  describe_model("y ~ x + z + p", rows = 3),
  describe_model("I(y * 1e-9) ~ x + z"),
  describe_model("I(y * 1e12) ~ x + z"),
  describe_model("I(y * 20000) ~ x + g"),
  describe_model("y ~ I(x * 1e6) + I(z/1e5)"),
  describe_model("I(y + 1e6) ~ x"),
  describe_model("y ~ log(household_income_in_thousands_of_dollars) * g"),
  describe_model("sharp ~ x"),
  describe_model("sharp ~ x + z + p"),
  describe_model("sharp ~ x + z", rows = 10)))
