import json

import pytest


@pytest.fixture
def lines(bed):
    """What the functions have written, in Lambda's JSON log format."""
    bed.functions.environment["AWS_LAMBDA_LOG_FORMAT"] = "JSON"
    return lambda: [json.loads(line) for line in bed.functions.output()]


@pytest.fixture
def topic(bed):
    arn = bed.aws.client("sns").create_topic(Name="people")["TopicArn"]
    bed.configure(notifications={"topic_arn": arn})
    return arn
