# Arguments: a table, the horizon, and whether to give standard errors (TRUE or FALSE).
# Prints the seconds that riskRegression::ate takes, then each risk and their difference with errors.
suppressMessages({library(riskRegression); library(survival); library(prodlim)})
arguments <- commandArgs(TRUE)
people <- read.csv(arguments[1], stringsAsFactors = TRUE)
people$w <- factor(people$w)
with_errors <- as.logical(arguments[3])
terms <- paste(grep("^x", names(people), value = TRUE), collapse = " + ")
model <- function(left, right) as.formula(paste(left, "~", right))
with_arm <- paste("w +", terms)

taken <- system.time({
  event <- do.call(CSC, list(model("Hist(months, y)", with_arm), data = quote(people)))
  treatment <- glm(model("w", terms), binomial, people)
  censoring <- do.call(coxph, list(model("Surv(months, y == 0)", with_arm), quote(people), x = TRUE))
  found <- ate(event, treatment, censoring, data = people, times = as.numeric(arguments[2]),
               cause = 1, estimator = "AIPTW", se = with_errors, verbose = FALSE)
})
message("CPU seconds: ", taken[["user.self"]])
risks <- c(found$meanRisk$estimate, found$diffRisk$estimate)
errors <- if (with_errors) c(found$meanRisk$se, found$diffRisk$se) else NaN
cat("\n", taken[["elapsed"]], rbind(risks, errors), "\n")
