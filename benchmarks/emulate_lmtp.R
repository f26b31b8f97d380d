# Rscript emulate_lmtp.R FOLDER HORIZONS STRATEGIES: lmtp's sequentially doubly robust risks.
# It reads each wide table in FOLDER, and writes a row for each table, strategy and horizon.
suppressMessages(library(lmtp))
arguments <- commandArgs(TRUE)
numbers <- function(text) as.integer(strsplit(text, ",")[[1]])
rows <- list()
for (path in list.files(arguments[1], "^wide", full.names = TRUE)) {
  wide <- read.csv(path)
  for (arm in numbers(arguments[3])) for (horizon in numbers(arguments[2])) {
    named <- function(name) paste0(name, "_", seq_len(horizon) - 1)
    # These are the calls that lmtp_survival makes, one for each horizon of a curve.
    seconds <- system.time(fit <- suppressWarnings(lmtp_sdr(
      wide, named("treated"), named("event"), baseline = c("age", "diabetes"),
      time_vary = Map(c, named("sbp"), named("kidney_disease"), USE.NAMES = FALSE),
      cens = named("followed"), shift = if (arm) static_binary_on else static_binary_off,
      outcome_type = if (horizon > 1) "survival" else "binomial", k = 1, mtp = FALSE, folds = 5,
      control = lmtp_control(.learners_outcome_folds = 2, .learners_trt_folds = 2)
    )))
    risk <- if (horizon > 1) 1 - fit$estimate@x else fit$estimate@x
    rows[[length(rows) + 1]] <- data.frame(
      table = basename(path), arm, horizon, risk, seconds = seconds[["elapsed"]],
      cpu = seconds[["user.self"]] + seconds[["sys.self"]]
    )
  }
}
write.csv(do.call(rbind, rows), file.path(arguments[1], "answers.csv"), row.names = FALSE)
