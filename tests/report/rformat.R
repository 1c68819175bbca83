# Writes rformat.json: how R prints random numbers, named vectors and coefficient tables.
# Usage, from this directory: Rscript rformat.R [count] [output]
# Where a decimal tie is far from 1, as in 8.3205e-100, the last digit that R prints depends on its long double.
arguments <- commandArgs(TRUE)
count <- if (length(arguments) > 0) as.integer(arguments[1]) else 40
output <- if (length(arguments) > 1) arguments[2] else "rformat.json"
invisible(Sys.setlocale("LC_CTYPE", "C.UTF-8"))
options(useFancyQuotes = FALSE)
set.seed(1)

sample_one <- function(...) sample(c(...), 1)
format_exact <- function(x) I(ifelse(is.na(x), "nan", sprintf("%.17g", x)))
capture_lines <- function(code, width = 80) {
  options(width = width)
  I(capture.output(code))
}

make_numbers <- function(n) {
  x <- rnorm(n) * 10^(sample_one(-8:8, -2:2, -2:2, -15, 15, 120) + rnorm(n) * sample_one(0, 0, 1, 3))
  if (runif(1) < 0.3) x <- signif(x, sample_one(1:5))
  if (runif(1) < 0.1) x[1] <- sample_one(0, 1, 9.9996, 99996, -0.099996, 1e5)
  x
}
make_labels <- function(n) {
  paste0(sample(c("x", "(Intercept)", "brandtropicana:log(price)", "价格", "é"), n, TRUE), seq_len(n))
}

make_table_case <- function() {
  n <- sample_one(1:5)
  estimates <- make_numbers(n)
  errors <- abs(estimates / rnorm(n, sd = sample_one(1, 3, 6, 30, 1e5))) + (estimates == 0)
  if (runif(1) < 0.1) errors[] <- sample_one(0, NaN)
  statistics <- estimates / errors
  table <- cbind(estimates, errors, statistics, 2 * pt(-abs(statistics), sample_one(3, 1000)))
  if (runif(1) < 0.2) table[sample_one(seq_len(n)), ] <- NA
  dimnames(table) <- list(make_labels(n), c("Estimate", "Std. Error", "t value", "Pr(>|t|)"))
  list(names = I(rownames(table)), columns = lapply(1:4, function(k) format_exact(unname(table[, k]))),
       lines = capture_lines(printCoefmat(table, digits = 4, na.print = "NA"), 200))
}

make_vector_case <- function() {
  n <- sample_one(1:9)
  x <- setNames(make_numbers(n), make_labels(n))
  if (runif(1) < 0.2) x[sample_one(seq_len(n))] <- NA
  digits <- sample_one(1:7)
  list(names = I(names(x)), values = format_exact(unname(x)), digits = digits,
       lines = capture_lines(print(x, digits = digits), 60),
       short = capture_lines(print(format(x, digits = 4), print.gap = 2, quote = FALSE)))
}

make_quantile_case <- function() {
  x <- setNames(sort(make_numbers(5)), c("Min", "1Q", "Median", "3Q", "Max"))
  list(values = format_exact(unname(x)), lines = capture_lines(print(zapsmall(x, 5), digits = 4)))
}

make_scalar_case <- function(x = make_numbers(1), p = runif(1)^sample_one(1, 10, 50),
                             digits = sample_one(1:6, 4, 4, 4)) {
  list(values = format_exact(c(x, p)), digits = digits,
       texts = c(format(signif(x, digits)), formatC(x, digits = digits), format.pval(p, digits = digits)))
}

replicate_case <- function(case) replicate(count, case(), simplify = FALSE)
edges <- Map(make_scalar_case, c(NaN, Inf, -Inf, 0, 1, 1e5, 123456), c(NaN, 0, 1, 1e-4, 9.9999e-5, 2.3e-16, 0.05), 4)
cases <- list(tables = replicate_case(make_table_case), vectors = replicate_case(make_vector_case),
              quantiles = replicate_case(make_quantile_case), scalars = c(edges, replicate_case(make_scalar_case)))
lines <- sapply(cases, function(kind) paste(sapply(kind, jsonlite::toJSON, auto_unbox = TRUE), collapse = ",\n"))
writeLines(paste0("{", paste0('"', names(cases), '": [\n', lines, "\n]", collapse = ",\n"), "}"), output)
