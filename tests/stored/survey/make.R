# The answers of R's survey package on one table of scores. Run in this folder: Rscript make.R
library(survey)
options(survey.lonely.psu = "adjust", survey.adjust.domain.lonely = FALSE)
set.seed(1)

n <- 160
d <- data.frame(stratum = sample(6, n, TRUE), unit = sample(4, n, TRUE))
d$site <- (d$stratum - 1) * 4 + d$unit
d$lonely_unit <- ifelse(d$stratum == 1, 1, d$unit)
d$weight <- round(rlnorm(n, 6, 0.7), 1)
d$x <- round(rnorm(n), 3)
d$group <- as.integer(d$x > 0.3)
d$untreated <- round(3 + rnorm(24)[d$site] + rnorm(n), 3)
d$treated <- round(d$untreated + 1 + d$x + rnorm(24)[d$site] + rt(n, 4), 3)
d$effect <- d$treated - d$untreated
write.csv(d[names(d) != "effect"], "scores.csv", row.names = FALSE, quote = FALSE)

# Each design is named after its columns: weights, cluster, strata.
designs <- list(
  "//" = svydesign(~1, probs = ~1, data = d),
  "weight//" = svydesign(~1, weights = ~weight, data = d),
  "/site/" = svydesign(~site, probs = ~1, data = d),
  "/unit/" = svydesign(~unit, probs = ~1, data = d),
  "weight//stratum" = svydesign(~1, strata = ~stratum, weights = ~weight, data = d),
  "weight/site/" = svydesign(~site, weights = ~weight, data = d),
  "weight/unit/stratum" = svydesign(~unit, strata = ~stratum, weights = ~weight, data = d, nest = TRUE),
  "weight/lonely_unit/stratum" =
    svydesign(~lonely_unit, strata = ~stratum, weights = ~weight, data = d, nest = TRUE)
)

answers <- do.call(rbind, lapply(names(designs), function(name) {
  design <- designs[[name]]
  row <- function(figure, fit, df, k = 1) {
    data.frame(design = name, figure, estimate = coef(fit)[k], se = SE(fit)[k], df)
  }
  inside <- subset(design, group == 1)
  groups <- svyby(~effect, ~group, design, svymean, covmat = TRUE)
  means <- svymean(~ treated + untreated, design)
  rbind(
    row("average", svymean(~effect, design), degf(design)),
    row("subgroup", svymean(~effect, inside), degf(inside)),
    row("difference", svycontrast(groups, c(-1, 1)), degf(design)),
    row("log_ratio", svycontrast(means, quote(log(treated / untreated))), degf(design))
  )
}))
write.csv(format(answers, digits = 16), "answers.csv", row.names = FALSE, quote = FALSE)
