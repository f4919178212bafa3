//! SDK clients, each built when it is first needed: a spot warning is marked on its Node before any is.

use std::cell::OnceCell;
use std::time::Duration;

use aws_config::retry::RetryConfig;
use aws_config::{BehaviorVersion, SdkConfig};
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::{Provider, rustls_provider::CryptoMode};
use aws_smithy_http_client::{Builder, Connector};
use aws_smithy_runtime_api::client::runtime_components::RuntimeComponents;

/// Sockets die unnoticed while the process is frozen, so none is kept for long.
const IDLE_LIMIT: Duration = Duration::from_secs(20);
/// All attempts of a call must fit in the few seconds that a pass gives it.
const FIRST_BACKOFF: Duration = Duration::from_millis(100);

/// Reads `AWS_*` and the shared files as every SDK does.
#[derive(Default)]
pub struct Aws {
    config: tokio::sync::OnceCell<SdkConfig>,
    ec2: OnceCell<aws_sdk_ec2::Client>,
    elb: OnceCell<aws_sdk_elasticloadbalancingv2::Client>,
    classic: OnceCell<aws_sdk_elasticloadbalancing::Client>,
    scaling: OnceCell<aws_sdk_autoscaling::Client>,
    sqs: OnceCell<aws_sdk_sqs::Client>,
}

impl Aws {
    pub(crate) async fn config(&self) -> &SdkConfig {
        let load = || {
            let http = Builder::new().build_with_connector_fn(|settings, components| {
                let mut connector =
                    Connector::builder().proxy_config(ProxyConfig::from_env()).pool_idle_timeout(IDLE_LIMIT);
                connector.set_connector_settings(settings.cloned());
                connector.set_sleep_impl(components.and_then(RuntimeComponents::sleep_impl));
                connector.tls_provider(Provider::Rustls(CryptoMode::Ring)).build()
            });
            let retry = RetryConfig::standard().with_initial_backoff(FIRST_BACKOFF);
            Box::pin(aws_config::defaults(BehaviorVersion::latest()).http_client(http).retry_config(retry).load())
        };
        self.config.get_or_init(load).await
    }

    pub(crate) async fn ec2(&self) -> &aws_sdk_ec2::Client {
        let config = self.config().await;
        self.ec2.get_or_init(|| aws_sdk_ec2::Client::new(config))
    }

    /// This client has none of the SDK's retries, since the load-balancer step paces itself.
    pub(crate) async fn elb(&self) -> &aws_sdk_elasticloadbalancingv2::Client {
        use aws_sdk_elasticloadbalancingv2::{Client, config::Builder};
        let config = self.config().await;
        self.elb.get_or_init(|| Client::from_conf(Builder::from(config).retry_config(RetryConfig::disabled()).build()))
    }

    /// Nor has this one, for the same reason.
    pub(crate) async fn classic(&self) -> &aws_sdk_elasticloadbalancing::Client {
        use aws_sdk_elasticloadbalancing::{Client, config::Builder};
        let config = self.config().await;
        self.classic
            .get_or_init(|| Client::from_conf(Builder::from(config).retry_config(RetryConfig::disabled()).build()))
    }

    pub(crate) async fn scaling(&self) -> &aws_sdk_autoscaling::Client {
        let config = self.config().await;
        self.scaling.get_or_init(|| aws_sdk_autoscaling::Client::new(config))
    }

    /// This client has none of the SDK's retries, each of which might deliver the message once more.
    pub(crate) async fn sqs(&self) -> &aws_sdk_sqs::Client {
        use aws_sdk_sqs::{Client, config::Builder};
        let config = self.config().await;
        self.sqs.get_or_init(|| Client::from_conf(Builder::from(config).retry_config(RetryConfig::disabled()).build()))
    }
}
