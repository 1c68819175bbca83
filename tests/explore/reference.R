# Writes reference.json: what skimr and cor.test give for edge-case columns. Run it from this directory.
source("../reference/fixture.R")
invisible(Sys.setlocale("LC_CTYPE", "C.UTF-8"))
set.seed(6)
n <- 41
add_missing <- function(x, k) replace(x, sample(n, k), NA)
z <- rnorm(n)
data <- data.frame(
  normal = round(z, 3), skewed = add_missing(round(exp(z + rnorm(n)), 3), 6), count = as.numeric(rpois(n, 3)),
  far = add_missing(1e9 + round(z + rnorm(n), 2), 3), constant = 2.5, absent = NA_real_,
  infinite = replace(round(rnorm(n), 2), 4, Inf), single = c(7, rep(NA, n - 1)),
  flag = add_missing(z + rnorm(n) > 0, 4), group = add_missing(sample(c("a", "b", "c"), n, TRUE), 3),
  words = add_missing(sample(c("", " ", "two words", "\u00e9t\u00e9", " \t"), n, TRUE), 5)
)
data$skewed[4] <- NA

run_skim <- function(...) {
  # With a missing key, dplyr fails while it formats skimr's warning about an infinity.
  if (...length()) data$infinite <- NULL
  skim <- suppressWarnings(skimr::skim(dplyr::group_by(data, ...)))
  parts <- lapply(skimr::partition(skim), as.data.frame)
  list(by = I(as.character(substitute(list(...))[-1])), numeric = json_columns(parts$numeric),
       text = json_columns(parts$character), boolean = json_columns(parts$logical))
}
# As in fixture.R, but with infinities.
exact <- function(x) {
  text <- ifelse(is.na(x), "null", ifelse(is.infinite(x), sub("Inf", "Infinity", x), sprintf("%.17g", as.numeric(x))))
  structure(paste0("[", paste(text, collapse = ","), "]"), class = "json")
}

compute_correlations <- function(columns, use) {
  m <- cbind(data.matrix(data[columns]), sapply(c("a", "b", "c"), function(level) data$group == level))
  rows <- if (use == "complete") complete.cases(m) else TRUE
  get_pvalue <- function(i, j) tryCatch(cor.test(m[rows, i], m[rows, j])$p.value, error = function(e) NA)
  index <- seq_len(ncol(m))
  suppressWarnings(list(
    columns = I(c(columns, "group")), missing = use, r = exact(cor(m[rows, ], use = "pairwise.complete.obs")),
    p = exact(outer(index, index, Vectorize(get_pvalue))), n = exact(crossprod(!is.na(m[rows, ])))
  ))
}

write_fixture(
  "reference.json", list(run_skim(), run_skim(group), run_skim(group, flag)), data = json_columns(data),
  cor = list(compute_correlations(names(data)[1:9], "pairwise"),
             compute_correlations(names(data)[c(1:5, 7, 9)], "complete"))
)
