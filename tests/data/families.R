# Maximum likelihood in every family, with each row repeated as its weight says: Rscript families.R
library(MASS)
library(survival)
d <- read.csv("families.csv")
d <- d[rep(seq_len(nrow(d)), d$weight), ]
slopes <- c("a", "b", "age")
of <- function(y) as.formula(paste(y, "~ a + b + age + offset(offset)"))
fitted <- function(fit, intercept = coef(fit)[[1]], ...) {
  list(coef = unname(coef(fit)[slopes]), se = unname(sqrt(diag(vcov(fit)))[slopes]),
       intercept = intercept, loglik = as.numeric(logLik(fit)), ...)
}
linear <- lm(of("measured"), d)
spread <- glm.nb(of("spread"), d)
graded <- polr(of("factor(grade)"), d, Hess = TRUE, control = list(reltol = 1e-14))
density <- function(x, i, a, b, age, s, df) {
  dt((x - i - a * d$a - b * d$b - age * d$age - d$offset) / s, df) / s
}
heavy <- fitdistr(d$measured, density, list(i = 9, a = 0.5, b = -0.3, age = 0.02, s = 0.7, df = 3),
                  control = list(parscale = c(1, 0.2, 0.2, 0.02, 0.2, 2), reltol = 1e-14))
hazard <- coxph(of("Surv(time, event)"), d, ties = "efron")
first <- read.csv("families.csv")[1:3, ]
curves <- summary(survfit(hazard, first, ctype = 2, conf.type = "log-log"), times = c(2, 10, 30))
jsonlite::write_json(list(
  gaussian = fitted(linear, parameters = list(sigma = sqrt(mean(residuals(linear)^2)))),
  logit = fitted(glm(of("binary"), binomial, d)),
  probit = fitted(glm(of("binary"), binomial("probit"), d)),
  poisson = fitted(glm(of("count"), poisson, d)),
  "negative-binomial" = fitted(spread, parameters = list(dispersion = 1 / spread$theta)),
  student = fitted(heavy, parameters = list(sigma = coef(heavy)[["s"]], nu_minus_1 = coef(heavy)[["df"]] - 1)),
  ordinal = fitted(graded, -mean(graded$zeta), cutpoints = unname(graded$zeta),
                   parameters = list(gap_1 = diff(graded$zeta)[[1]], gap_2 = diff(graded$zeta)[[2]]),
                   probabilities = unname(graded$fitted.values[as.character(1:3), ])),
  cox = fitted(hazard, 0, concordance = hazard$concordance[["concordance"]],
               survival = unname(curves$surv), lower = unname(curves$lower), upper = unname(curves$upper))
), "families.json", digits = 12, auto_unbox = TRUE, pretty = TRUE)
