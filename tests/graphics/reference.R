# Writes reference.json: the points that plot.lm draws, with their lowess curves. Run it from this directory.
source("../reference/fixture.R")
pdf(NULL)

make_case <- function(package, name, formula, weights = NULL) {
  data <- getExportedValue(package, name)
  fit <- fit_in_r(formula, data, weights)
  get_panel <- function(which) {
    points <- NULL
    suppressWarnings(plot(fit, which = which, panel = function(x, y, ...) points <<- cbind(x, y)))
    # R's first panel alone leaves the weights out of the residuals.
    if (which == 1) points[, 2] <- weighted.residuals(fit)
    points <- points[complete.cases(points), ]
    list(x = exact(points[, 1]), y = exact(points[, 2]), smooth = exact(lowess(points)$y))
  }
  qq <- qqnorm(sort(rstandard(fit)), plot.it = FALSE)
  list(
    package = package, name = name, formula = formula, weights = weights,
    residuals = get_panel(1), scale_location = get_panel(3), leverage = get_panel(5),
    qq = list(x = exact(qq$x), y = exact(qq$y), quartiles = exact(quantile(qq$y, c(0.25, 0.75)))),
    influential = I(match(names(sort(-cooks.distance(fit)))[1:3], rownames(data)) - 1L)
  )
}

write_fixture("reference.json", list(
  make_case("datasets", "cars", "dist ~ speed"),
  make_case("datasets", "mtcars", "mpg ~ wt + qsec", "hp"),
  make_case("datasets", "airquality", "Ozone ~ Solar.R + Wind + Temp"),
  make_case("datasets", "BOD", "demand ~ log(Time)"),
  make_case("datasets", "faithful", "waiting ~ eruptions"),
  make_case("datasets", "mtcars", "mpg ~ wt + factor(carb)")
))
