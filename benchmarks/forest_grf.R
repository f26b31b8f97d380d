# grf's side of forest_speed.py. Arguments: data file, trees, threads, horizon.
# Prints seconds, RMSE, coverage and peak megabytes.
library(grf)
args <- commandArgs(trailingOnly = TRUE)
table <- read.csv(args[1])
X <- as.matrix(table[startsWith(names(table), "x")])
truth <- as.matrix(table[startsWith(names(table), "tau")])
threads <- as.integer(args[3])
shared <- list(num.trees = as.integer(args[2]), num.threads = threads, seed = 0)

seconds <- system.time({
  forest <- if ("time" %in% names(table)) {
    do.call(causal_survival_forest,
            c(list(X, table$time, table$w, table$y, horizon = as.numeric(args[4])), shared))
  } else if (ncol(truth) > 1) {
    do.call(multi_arm_causal_forest, c(list(X, table$y, factor(table$w)), shared))
  } else {
    do.call(causal_forest, c(list(X, table$y, table$w), shared))
  }
  found <- predict(forest, estimate.variance = TRUE, num.threads = threads)
})[["elapsed"]]

error <- as.vector(found$predictions) - as.vector(truth)
covers <- abs(error) < 1.96 * sqrt(as.vector(found$variance.estimates))
peak <- grep("VmHWM", readLines("/proc/self/status"), value = TRUE)
megabytes <- as.numeric(gsub("[^0-9]", "", peak)) / 1024
cat(sprintf("[%f, %f, %f, %f]\n", seconds, sqrt(mean(error^2)), mean(covers), megabytes))
