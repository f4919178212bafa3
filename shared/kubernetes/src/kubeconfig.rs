//! Turns a way into the cluster into a client's configuration, by the rules that kubectl follows.

use std::path::PathBuf;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::Uri;
use hyper_util::client::proxy::matcher::Matcher;
use kube::Config;
use kube::config::{AuthInfo, Cluster, ExecAuthCluster, Kubeconfig, KubeconfigError};
use usher_core::ports::{Answer, CallError, Fault};

/// How to reach the API server. It holds secrets, so it is neither `Debug` nor `Display`.
pub enum Access {
    /// The files are `KUBECONFIG` or `~/.kube/config`, as kubectl reads them.
    Local { context: Option<String> },
    /// The value is a kubeconfig's text.
    Kubeconfig(String),
    /// The CA is PEM, or base64 of PEM.
    Token { endpoint: String, certificate_authority: String, token: String },
}

#[derive(Debug, thiserror::Error)]
enum Unusable {
    /// The parser's own message quotes the text, credentials and all.
    #[error("it is not a valid kubeconfig")]
    Syntax,
    #[error(transparent)]
    Content(KubeconfigError),
    #[error("none of the files in KUBECONFIG exists: {0}")]
    NoFile(String),
    #[error("its tokenFile {0} cannot be read: {1}")]
    TokenFile(String, std::io::Error),
    /// The URL is left out, since it may hold a password.
    #[error("the proxy in HTTPS_PROXY or proxy-url is not a URL such as http://proxy.example.com:3128")]
    Proxy,
}

impl From<KubeconfigError> for Unusable {
    fn from(error: KubeconfigError) -> Self {
        if matches!(error, KubeconfigError::Parse(_)) { Self::Syntax } else { Self::Content(error) }
    }
}

pub fn configure(access: Access) -> Answer<Config> {
    choose(access)
        .and_then(|(cluster, user)| config(&cluster, user))
        .map_err(|problem| CallError::new(Fault::Unavailable, format!("the kubeconfig cannot be used: {problem}")))
}

fn choose(access: Access) -> Result<(Cluster, AuthInfo), Unusable> {
    let (kubeconfig, context) = match access {
        Access::Local { context } => (local()?, context),
        Access::Kubeconfig(text) => (Kubeconfig::from_yaml(&text)?, None),
        Access::Token { endpoint, certificate_authority: ca, token } => {
            let ca = if ca.contains("-----BEGIN") { STANDARD.encode(ca) } else { ca.split_whitespace().collect() };
            let cluster =
                Cluster { server: Some(endpoint), certificate_authority_data: Some(ca), ..Cluster::default() };
            return Ok((cluster, AuthInfo { token: Some(token.into()), ..AuthInfo::default() }));
        }
    };
    let name = context.or(kubeconfig.current_context).ok_or(KubeconfigError::CurrentContextNotSet)?;
    let context = kubeconfig.contexts.into_iter().find(|it| it.name == name).and_then(|it| it.context);
    let context = context.ok_or(KubeconfigError::LoadContext(name))?;
    let cluster = kubeconfig.clusters.into_iter().find(|it| it.name == context.cluster).and_then(|it| it.cluster);
    let user = kubeconfig.auth_infos.into_iter().find(|it| Some(&it.name) == context.user.as_ref());
    Ok((
        cluster.ok_or(KubeconfigError::LoadClusterOfContext(context.cluster))?,
        user.and_then(|it| it.auth_info).unwrap_or_default(),
    ))
}

/// Merges the files that `KUBECONFIG` lists, and passes over those that do not exist.
fn local() -> Result<Kubeconfig, Unusable> {
    let Some(list) = std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) else {
        return Ok(Kubeconfig::read()?);
    };
    let is_missing = |path: &PathBuf| path.try_exists().is_ok_and(|exists| !exists);
    let files: Vec<PathBuf> = std::env::split_paths(&list).filter(|path| !is_missing(path)).collect();
    if files.is_empty() {
        return Err(Unusable::NoFile(list.to_string_lossy().into_owned()));
    }
    Ok(files.iter().try_fold(Kubeconfig::default(), |merged, file| merged.merge(Kubeconfig::read_from(file)?))?)
}

/// kube's own loader is not used, since it refuses a `NO_PROXY` with a stray comma and applies it to `proxy-url`.
fn config(cluster: &Cluster, mut user: AuthInfo) -> Result<Config, Unusable> {
    let server = cluster.server.as_ref().ok_or(KubeconfigError::MissingClusterUrl)?;
    let mut config = Config::new(server.parse().map_err(KubeconfigError::ParseClusterUrl)?);
    // This is the form in which kube has read the CA, whether the kubeconfig holds it or names its file.
    let loaded = ExecAuthCluster::try_from(cluster)?;
    if let Some(bundle) = &loaded.certificate_authority_data {
        let blocks = pem::parse_many(bundle).map_err(KubeconfigError::ParseCertificates)?;
        let certificates = blocks.into_iter().filter(|block| block.tag() == "CERTIFICATE");
        config.root_cert = Some(certificates.map(pem::Pem::into_contents).collect());
    }
    if let Some(plugin) = user.exec.as_mut().filter(|plugin| plugin.provide_cluster_info) {
        plugin.cluster = Some(loaded);
    }
    // Each new client reads the file again, so a rotated token is picked up.
    if let Some(file) = user.token_file.take().filter(|_| user.token.is_none()) {
        let token = std::fs::read_to_string(&file).map_err(|error| Unusable::TokenFile(file, error))?;
        user.token = Some(token.trim().into());
    }
    config.proxy_url = proxy(cluster, &config.cluster_url)?;
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify.unwrap_or_default();
    config.tls_server_name.clone_from(&cluster.tls_server_name);
    config.auth_info = user;
    Ok(config)
}

/// The kubeconfig's own proxy always applies, and the environment's unless `NO_PROXY` exempts the server.
fn proxy(cluster: &Cluster, server: &Uri) -> Result<Option<Uri>, Unusable> {
    let own = cluster.proxy_url.clone().filter(|url| !url.is_empty());
    let Some(url) = own
        .or_else(|| variable("HTTPS_PROXY").filter(|_| !is_exempt(server, &variable("NO_PROXY").unwrap_or_default())))
    else {
        return Ok(None);
    };
    let url = if url.contains("://") { url } else { format!("http://{url}") };
    url.parse().map(Some).map_err(|_| Unusable::Proxy)
}

fn is_exempt(server: &Uri, list: &str) -> bool {
    // The matcher lacks three of Go's forms: `*` for an address, `*.example.com`, and a port.
    let port = format!(":{}", server.port_u16().unwrap_or(443));
    let entries = || list.split(',').map(str::trim);
    let hosts: Vec<&str> = entries().map(|entry| entry.trim_start_matches('*').trim_end_matches(&port)).collect();
    entries().any(|entry| entry == "*")
        || Matcher::builder().all("proxy.invalid").no(hosts.join(",")).build().intercept(server).is_none()
}

fn variable(name: &str) -> Option<String> {
    let spellings = [name.to_owned(), name.to_lowercase()];
    spellings
        .iter()
        .filter_map(|name| std::env::var(name).ok())
        .map(|it| it.trim().to_owned())
        .find(|it| !it.is_empty())
}

#[cfg(test)]
mod tests {
    use super::is_exempt;

    #[test]
    fn no_proxy_takes_the_forms_that_people_write_for_kubectl() {
        let server = "https://ABC.gr7.eu-west-1.eks.amazonaws.com".parse().unwrap();
        let exempting = [
            "*",
            "eks.amazonaws.com",
            ".eks.amazonaws.com",
            "*.eks.amazonaws.com",
            ".eks.amazonaws.com:443",
            ",localhost, abc.gr7.eu-west-1.eks.amazonaws.com,",
        ];
        for list in exempting {
            assert!(is_exempt(&server, list), "{list}");
        }
        for list in ["", ",", "ks.amazonaws.com", "eks.amazonaws.com:8443", "10.0.0.0/8", "*.example.com"] {
            assert!(!is_exempt(&server, list), "{list}");
        }
    }
}
