# Serve timed runs of one R route, by the same protocol as worker.py.
arguments <- commandArgs(trailingOnly = TRUE)
folder <- arguments[1]
package <- arguments[2]
route_name <- sub("^R[.]", "", arguments[3])

# glmnet took its `control` argument in version 5, and older ones would ignore it.
if (!requireNamespace("jsonlite", quietly = TRUE) || !requireNamespace(package, quietly = TRUE) ||
  (package == "glmnet" && packageVersion(package) < "5.0")) {
  cat('{"version": null}\n')
  quit()
}

reply <- function(...) {
  cat(jsonlite::toJSON(list(...), auto_unbox = TRUE, digits = NA), "\n")
  flush(stdout())
}

read_array <- function(name, type = "double") {
  path <- file.path(folder, name)
  readBin(path, type, file.size(path) / if (type == "double") 8 else 4)
}

load_case <- function() {
  case <- jsonlite::fromJSON(file.path(folder, "case.json"))
  case$X <- if (case$sparse) {
    Matrix::sparseMatrix(
      i = read_array("indices", "integer"), p = read_array("indptr", "integer"),
      x = read_array("X"), dims = case$shape, index1 = FALSE
    )
  } else {
    matrix(read_array("X"), case$shape[1], byrow = TRUE)
  }
  c(case, list(y = read_array("y"), grid = read_array("grid")))
}

head_of <- function(case, rows, points) {
  kept <- seq_len(min(rows, length(case$y)))
  modifyList(case, list(
    X = case$X[kept, ], y = case$y[kept], folds = case$folds[kept], grid = head(case$grid, points)
  ))
}

# Each route returns a function that gives one column of (intercept, coefficients) per λ.
glmnet_route <- function(...) {
  function(case, tolerance) {
    fit <- glmnet::glmnet(case$X, case$y,
      lambda = case$grid, standardize = FALSE, control = glmnet_control(tolerance), ...
    )
    function() coef(fit)
  }
}

glmnet_control <- function(tolerance) list(thresh = tolerance, maxit = 1e8)

glmnet_cv <- function(case, tolerance) {
  fit <- glmnet::cv.glmnet(case$X, case$y,
    lambda = case$grid, foldid = case$folds + 1, standardize = FALSE,
    control = glmnet_control(tolerance)
  )
  function() coef(fit$glmnet.fit)
}

# The L1 penalty is one more row per coefficient, n·λ times a unit vector with a response of 0.
quantreg_route <- function(method) {
  function(case, tolerance) {
    n <- nrow(case$X)
    p <- ncol(case$X)
    design <- cbind(1, case$X)
    y <- case$y
    penalised <- case$grid[1] > 0
    if (penalised) {
      design <- rbind(design, matrix(0, p, p + 1))
      y <- c(y, numeric(p))
    }
    solutions <- matrix(0, p + 1, length(case$grid))
    for (point in seq_along(case$grid)) {
      if (penalised) design[cbind(n + 1:p, 1 + 1:p)] <- n * case$grid[point]
      solutions[, point] <- method(design, y, tolerance)$coefficients
    }
    function() solutions
  }
}

route <- switch(route_name,
  glmnet_naive = glmnet_route(type.gaussian = "naive"),
  glmnet_covariance = glmnet_route(type.gaussian = "covariance"),
  glmnet_newton = glmnet_route(family = "binomial", type.logistic = "Newton"),
  glmnet_modified_newton = glmnet_route(family = "binomial", type.logistic = "modified.Newton"),
  glmnet_cv = glmnet_cv,
  quantreg_br = quantreg_route(function(x, y, eps) quantreg::rq.fit.br(x, y)),
  quantreg_fn = quantreg_route(function(x, y, eps) quantreg::rq.fit.fnb(x, y, eps = eps)),
  quantreg_pfn = quantreg_route(function(x, y, eps) quantreg::rq.fit.pfn(x, y, eps = eps)),
  quantreg_pfnb = quantreg_route(function(x, y, eps) quantreg::rq.fit.pfnb(x, y, 0.5, eps = eps))
)

if (package == "glmnet") glmnet::glmnet.control(fdev = 0, devmax = 1) # never end a path early
case <- load_case()
reply(version = as.character(packageVersion(package)))

requests <- file("stdin", "r")
while (length(line <- readLines(requests, 1))) {
  request <- jsonlite::fromJSON(line)
  job <- if (is.null(request$head)) case else head_of(case, request$head$rows, request$head$points)
  gc(full = FALSE)
  cpu <- sum(proc.time()[1:2])
  wall <- Sys.time()
  read <- suppressWarnings(route(job, request$tolerance))
  wall <- as.numeric(Sys.time() - wall, units = "secs")
  cpu <- sum(proc.time()[1:2]) - cpu
  writeBin(as.vector(as.matrix(read())), file.path(folder, "solutions"))
  reply(wall = wall, cpu = cpu)
}
