# glmnet's half of record_references.py: data and cases come in as JSON, and answers go out.
request <- jsonlite::fromJSON(file("stdin"), simplifyDataFrame = FALSE)
data <- request$data
# epsnr is the tolerance of the outer Newton loop, which also fits the null model under an offset.
glmnet::glmnet.control(fdev = 0, devmax = 1, thresh = 1e-14, maxit = 1e8, epsnr = 1e-12)

call_with <- function(fitter, case, ...) {
  fitter(data$X, data$y,
    family = data$family, standardize = case$standardize,
    weights = if (case$weights) data$weights, offset = if (isTRUE(case$offset)) data$offset, ...
  )
}

path <- function(case) {
  lambda_max <- call_with(glmnet::glmnet, case)$lambda[1]
  lambda <- round(lambda_max * request$shares, 5)
  fit <- call_with(glmnet::glmnet, case, lambda = lambda)
  c(case, list(
    lambda_max = lambda_max, lambda = lambda,
    intercepts = unname(fit$a0), coefs = t(as.matrix(fit$beta))
  ))
}

cross_validation <- function(case) {
  measure <- if (data$family == "gaussian") "mse" else "deviance"
  fit <- call_with(glmnet::cv.glmnet, case,
    lambda = data$lambda, foldid = data$foldid, type.measure = measure
  )
  c(case, list(
    measure = measure, cvm = unname(fit$cvm), cvsd = unname(fit$cvsd),
    lambda_min = fit$lambda.min, lambda_1se = fit$lambda.1se
  ))
}

cat(jsonlite::toJSON(list(
  made_with = sprintf("glmnet %s on R %s, thresh 1e-14", packageVersion("glmnet"), getRversion()),
  cases = lapply(request$cases, if (is.null(data$foldid)) path else cross_validation)
), auto_unbox = TRUE, digits = I(12)))
