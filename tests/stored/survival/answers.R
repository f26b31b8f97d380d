# Writes people.csv, and the answers of R's survival package for them. Run it in this folder.
library(survival)
set.seed(1)
n <- 150
arm <- rbinom(n, 1, 0.5)
entry <- ifelse(runif(n) < 0.5, 0, sample(1:6, n, TRUE))
time <- entry + ceiling(rexp(n, 0.12 * exp(-0.4 * arm)))
people <- data.frame(
  arm, entry, time, cause = sample(0:2, n, TRUE, c(0.25, 0.5, 0.25)),
  age = round(rnorm(n), 2), weight = sample(1:3, n, TRUE), site = sample(1:25, n, TRUE)
)
write.csv(people, "people.csv", row.names = FALSE)

cox <- coxph(Surv(entry, time, cause == 1) ~ arm + age, people, weights = weight, cluster = site)
curve <- survfit(Surv(entry, time, factor(cause)) ~ 1, people, weights = weight, id = seq_len(n))
risks <- summary(curve, times = c(2, 5, 10, 20))$pstate
answers <- list(slopes = coef(cox), errors = sqrt(diag(vcov(cox))), event = risks[, 2], other = risks[, 3])
write.csv(stack(lapply(answers, unname)), "answers.csv", row.names = FALSE)
