# Functions shared by the scripts of this directory.
invisible(Sys.setlocale("LC_COLLATE", "C"))

# 17 significant digits restore a double exactly. NA and NaN become null.
exact <- function(x) {
  text <- ifelse(is.na(x), "null", sprintf("%.17g", as.numeric(x)))
  structure(paste0("[", paste(text, collapse = ","), "]"), class = "json")
}

json <- function(x) jsonlite::toJSON(x, auto_unbox = TRUE, json_verbatim = TRUE, na = "null", null = "null")

json_columns <- function(frame) lapply(frame, function(column) if (is.double(column)) exact(column) else I(column))

# One case per line, so that a change shows as a small diff.
write_fixture <- function(path, cases, ...) {
  extras <- list(...)
  head <- sprintf('"%s": %s,', names(extras), vapply(extras, json, ""))
  writeLines(c("{", head, '"cases": [', paste(vapply(cases, json, ""), collapse = ",\n"), "]}"), path)
}

fit_in_r <- function(formula, data, weights, tol = 1e-7) {
  weights <- if (!is.null(weights)) as.name(weights)
  eval(bquote(lm(.(as.formula(formula)), data, weights = .(weights), tol = tol)))
}
