# Loads the columns that r.py wrote. For each input line, writes one line with the time and one with the results.
library(splines)

arguments <- commandArgs(TRUE)
settings <- as.list(setNames(sub("^[a-z_]+=", "", arguments), sub("=.*", "", arguments)))

read_column <- function(path) {
  type <- tools::file_ext(path)
  column <- readBin(path, type, file.size(path) / if (type == "double") 8 else 4)
  labels_path <- sub("[a-z]+$", "labels", path)
  if (!file.exists(labels_path)) return(column)
  droplevels(structure(column + 1L, levels = readLines(labels_path), class = "factor"))
}
paths <- list.files(settings$directory, "\\.(double|integer)$", full.names = TRUE)
data <- list2DF(setNames(lapply(paths, read_column), tools::file_path_sans_ext(basename(paths))))

formula <- as.formula(settings$formula)
vcov <- if (startsWith(settings$vcov, "~")) as.formula(settings$vcov) else tolower(settings$vcov)
is_prediction <- settings$task == "predict"
# lm evaluates `weights` in the formula's environment, which is the global one.
row_weights <- NULL

fit_model <- function(data) {
  row_weights <<- if (nzchar(settings$weights)) data[[settings$weights]]
  if (settings$package == "fixest") {
    return(fixest::feols(formula, data, vcov = vcov, weights = row_weights, lean = !is_prediction, notes = FALSE,
                         nthreads = as.integer(settings$threads)))
  }
  # na.omit copies the frame even when nothing is missing.
  lm(formula, data, weights = row_weights, model = FALSE, na.action = if (anyNA(data)) na.omit else na.pass)
}

make_call <- function(data) {
  if (is_prediction) {
    model <- fit_model(data)
    return(function() predict(model, data))
  }
  if (settings$package == "fixest") return(function() fit_model(data)$coeftable)
  function() summary(fit_model(data))$coefficients
}

send_numbers <- function(numbers) {
  cat(sprintf("%.17g", numbers), "\n")
  flush(stdout())
}

get_time <- function() as.numeric(Sys.time())

# Warm-up. The first rows of a shuffled panel are all singletons, which is an error, but the code is still loaded.
for (i in 1:2) try(make_call(head(data, 300))(), silent = TRUE)
timed_call <- make_call(data)
send_numbers(0)

input <- file("stdin", "r")
while (length(readLines(input, 1))) {
  durations <- NULL
  batch_start <- get_time()
  while (is.null(durations) || get_time() - batch_start < as.numeric(settings$batch_seconds)) {
    start <- get_time()
    result <- timed_call()
    durations <- c(durations, get_time() - start)
  }
  numbers <- if (is_prediction) head(result, as.integer(settings$max_compared_values)) else c(result[, 1], result[, 2])
  result <- NULL
  gc()
  send_numbers(median(durations))
  send_numbers(numbers)
}
