# susieR at its defaults, on saved problems: Rscript rival_susie.R FOLDER COUNT
suppressMessages(library(susieR))
arguments <- commandArgs(TRUE)
read <- function(name) {
  path <- file.path(arguments[1], name)
  readBin(path, "double", file.size(path) / 8)
}
invisible(susie(matrix(rnorm(2000), 100), rnorm(100)))  # to load all that it needs
results <- lapply(seq_len(as.integer(arguments[2])) - 1, function(number) {
  y <- read(paste0("y", number))
  X <- matrix(read(paste0("X", number)), length(y))
  seconds <- system.time(fit <- suppressMessages(susie(X, y)))
  list(seconds = seconds[["user.self"]] + seconds[["sys.self"]], pip = unname(fit$pip),
       sets = unname(lapply(fit$sets$cs, function(set) I(set - 1))), fitted = as.numeric(fit$fitted))
})
jsonlite::write_json(results, file.path(arguments[1], "found.json"), digits = 8, auto_unbox = TRUE)
