# Writes terms.json: how R reads, prints and expands random formulas.
# Usage, from this directory: Rscript terms.R [count] [output]
arguments <- commandArgs(TRUE)
count <- if (length(arguments) > 0) as.integer(arguments[1]) else 250
output <- if (length(arguments) > 1) arguments[2] else "terms.json"
invisible(Sys.setlocale("LC_CTYPE", "C.UTF-8"))
set.seed(1)

sample_one <- function(...) sample(c(...), 1)
draw_bernoulli <- function(p) runif(1) < p
draw_space <- function() sample_one("", " ")

draw_number <- function() {
  if (draw_bernoulli(0.3)) {
    return(sample_one("2L", "100000L", "1e5", "123456", ".5", "1.", "1e-4", "0.00012", "Inf", "1e15", "0"))
  }
  sprintf("%.*e", sample(c(0:3, 0:14), 1), runif(1) * 10^sample(c(-6:16, -300, 200), 1))
}

expression_text <- function(depth) {
  if (depth == 0) {
    if (draw_bernoulli(0.3)) return(draw_number())
    return(sample_one("x", "Solar.R", "`a b`", "`z`", "`if`", "`2x`", "`_u`", ".v", "цена", "TRUE", "NA", "T",
                      "'it\\'s'", '"a\\"\\tb\\\\"', "'é'"))
  }
  inner <- function() expression_text(sample(depth, 1) - 1)
  switch(sample_one("binary", "binary", "binary", "binary", "unary", "group", "call"),
    binary = paste0(inner(), draw_space(),
                    sample_one("+", "-", "*", "/", "^", "**", ":", "%in%", "%%", "%/%", "==", "!=", "< ",
                               "<=", ">", ">=", "&", "|"), draw_space(), inner()),
    unary = paste0(sample_one("-", "+", "!"), inner()),
    group = paste0("(", inner(), ")"),
    call = paste0(sample_one("f", "np.log", "splines::ns"), "(", sample_one("", "k=", "`a b`="), inner(), ",",
                  sample_one("", "df ="), inner(), ")"))
}

deparse_expression <- function(e) deparse(e, width.cutoff = 500, backtick = TRUE, control = NULL)
format_prefix_notation <- function(e) {
  if (!is.call(e)) return(deparse_expression(e))
  parts <- as.list(e)[-1]
  if (!is.null(names(parts))) parts <- parts[order(names(parts) != "")]
  paste0("[", gsub("`", "", deparse_expression(e[[1]])), " ",
         paste(sapply(parts, format_prefix_notation), collapse = " "), "]")
}

expression_case <- function(text) {
  e <- tryCatch(str2lang(text), error = function(e) NULL)
  if (is.null(e)) return(list(typed = text))
  list(typed = text, text = deparse_expression(e), tree = format_prefix_notation(e))
}

rhs_text <- function(depth) {
  if (depth == 0) {
    if (draw_bernoulli(0.15)) return(sample_one("0", "1", "1", ".", "y", "offset(z)", "offset(log(x))"))
    return(sample_one("f", "g", "h", "b", "x", "z", "log(x)", "`u v`"))
  }
  inner <- function() rhs_text(sample(depth, 1, prob = seq_len(depth)) - 1)
  if (draw_bernoulli(0.05)) return(paste0(sample_one("-", "+"), inner()))
  if (draw_bernoulli(0.1)) return(paste0("(", inner(), " + ", inner(), ")^", sample_one(2, 2, 2, 3, 3, 4, 7, 1)))
  text <- paste(inner(), sample_one("+", "+", "+", "+", "-", "*", "*", ":", ":", "/", "%in%"), inner())
  if (draw_bernoulli(0.4)) paste0("(", text, ")") else text
}

# Every factor has two levels, so a term has a column for the first level exactly when that factor is fully coded.
make_two_level_factor <- function(name) factor(paste0("<", name, 1:2, ">"))
data <- data.frame(x = 1:2, f = make_two_level_factor("f"), y = 1:2, g = make_two_level_factor("g"),
                   z = 1:2, h = make_two_level_factor("h"), b = make_two_level_factor("b"), `u v` = 1:2,
                   check.names = FALSE)

formula_case <- function(text) {
  t <- tryCatch(suppressWarnings(terms(as.formula(text), data = data)), error = function(e) NULL)
  if (is.null(t)) return(list(typed = text))
  variables <- sapply(as.list(attr(t, "variables"))[-1], deparse_expression)
  list(typed = text, text = deparse_expression(str2lang(text)), labels = I(attr(t, "term.labels")),
       variables = I(as.character(variables)), offsets = I(as.character(variables[attr(t, "offset")])),
       intercept = attr(t, "intercept") == 1,
       columns = I(as.character(colnames(suppressWarnings(model.matrix(t, data))))))
}

format_cases <- function(cases) paste(sapply(cases, jsonlite::toJSON, auto_unbox = TRUE), collapse = ",\n")
expressions <- lapply(replicate(count, expression_text(sample(0:4, 1, prob = 1:5))), expression_case)
edge_cases <- c("y ~ 1*x", "y ~ 1/x", "y ~ x - (-1)", "y ~ x - 0", "y ~ x - offset(z)", "y ~ y + y:g", "y ~ y:g",
            "y ~ x:z + x:g", "y ~ 0 + x + x:g", "y ~ g:f + .", "y ~ x + FALSE", "y ~ (f + g)^2.5", "y ~ x + 2")
random <- replicate(count, paste(sample_one("y ~", "y ~", "y ~", "log(y + z) ~", "~"),
                                 rhs_text(sample(3, 1, prob = 1:3)), sample_one("", "", "", "- 1")))
formulas <- lapply(c(edge_cases, random), formula_case)
writeLines(c('{"expressions": [', format_cases(expressions), '], "formulas": [', format_cases(formulas), "]}"), output)
