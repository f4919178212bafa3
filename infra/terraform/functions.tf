locals {
  functions       = toset(module.needs.functions)
  event_functions = setsubtract(local.functions, ["follow-up", "sweep"])
  proxy           = var.proxy == null ? {} : { HTTPS_PROXY = var.proxy.url, NO_PROXY = join(",", var.proxy.no_proxy) }
  environment = merge(local.proxy, {
    USHER_CONFIG    = jsonencode(local.settings)
    USHER_QUEUE_URL = aws_sqs_queue.follow_up.url

    # See aws_cloudwatch_event_target.queue.
    USHER_WARNINGS_ARE_QUEUED = "true"
  })
}

resource "aws_cloudwatch_log_group" "function" {
  for_each          = local.functions
  name              = "/aws/lambda/${local.name}-${each.key}"
  retention_in_days = var.log_retention_days
  tags              = var.tags
}

resource "aws_lambda_function" "this" {
  for_each         = local.functions
  function_name    = "${local.name}-${each.key}"
  role             = aws_iam_role.functions.arn
  runtime          = "provided.al2023"
  handler          = "bootstrap"
  architectures    = [var.architecture]
  filename         = "${var.package_dir}/${var.architecture}/${each.key}.zip"
  source_code_hash = filebase64sha256("${var.package_dir}/${var.architecture}/${each.key}.zip")
  memory_size      = var.memory_size
  timeout          = each.key == "sweep" ? 55 : var.function_timeout
  tags             = var.tags

  # Limits across the cluster hold because one sweep at a time counts and admits.
  reserved_concurrent_executions = each.key == "sweep" ? 1 : -1

  environment {
    variables = local.environment
  }

  logging_config {
    log_format            = "JSON"
    log_group             = aws_cloudwatch_log_group.function[each.key].name
    application_log_level = var.log_level
    system_log_level      = "WARN"
  }

  dynamic "vpc_config" {
    for_each = var.vpc[*]
    content {
      subnet_ids         = vpc_config.value.subnet_ids
      security_group_ids = vpc_config.value.security_group_ids
    }
  }

  lifecycle {
    precondition {
      # 200 bytes are left for the queue's URL, which a plan does not know yet, and for the keys.
      condition     = length(base64encode(join("", concat([jsonencode(local.settings)], values(local.proxy))))) * 3 / 4 <= 4096 - 200
      error_message = "The settings exceed Lambda's 4 KB for the environment. Leaving out kubernetes.endpoint and certificate_authority frees about 1.5 KB."
    }
  }

  depends_on = [aws_iam_role_policy.functions, aws_iam_role_policy.vpc, aws_sns_topic.this]
}

# Lambda would otherwise cut a chain of follow-ups after about 16 passes.
resource "aws_lambda_function_recursion_config" "follow_up" {
  function_name  = aws_lambda_function.this["follow-up"].function_name
  recursive_loop = "Allow"
}

resource "aws_lambda_function_event_invoke_config" "event" {
  for_each                     = local.event_functions
  function_name                = aws_lambda_function.this[each.key].function_name
  maximum_event_age_in_seconds = 3600
  maximum_retry_attempts       = 2

  destination_config {
    on_failure {
      destination = aws_sqs_queue.dead_letters.arn
    }
  }
}

# The next sweep is the retry, and a failed one holds nothing to replay.
resource "aws_lambda_function_event_invoke_config" "sweep" {
  function_name                = aws_lambda_function.this["sweep"].function_name
  maximum_event_age_in_seconds = 60
  maximum_retry_attempts       = 0
}
