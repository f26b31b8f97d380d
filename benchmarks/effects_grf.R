# grf's side of effects_accuracy.py. Arguments: the number of trees, and the studies' files.
# Beside each study it writes a file: the variance that is due to the finite number of trees, and
# then each row's out-of-bag effect.
library(grf)
args <- commandArgs(trailingOnly = TRUE)

for (file in args[-1]) {
  answer <- paste0(file, ".", args[1])
  table <- read.csv(file)
  X <- as.matrix(table[startsWith(names(table), "x")])
  seen <- !is.na(table$y)
  forest <- causal_forest(
    X[seen, ], table$y[seen], table$w[seen],
    W.hat = table[["propensity"]][seen], sample.weights = table[["weights"]][seen],
    clusters = table[["cluster"]][seen], num.trees = as.integer(args[1]),
    ci.group.size = 1, num.threads = 1, seed = 0
  )
  found <- predict(forest, num.threads = 1)
  effect <- numeric(nrow(X))
  effect[seen] <- found$predictions
  if (!all(seen)) {
    effect[!seen] <- predict(forest, X[!seen, , drop = FALSE], num.threads = 1)$predictions
  }
  write(c(mean(found$excess.error, na.rm = TRUE), effect), answer, ncolumns = 1)
}
