//! The one way in which the plugin reaches the network.

use forefold_abi::asks::Endpoint;
use forefold_engine::compact::ports::{Pending, Response};
use forefold_engine::reasons::{Code, Failure};
use futures_util::stream::{StreamExt, TryStreamExt};
use reqwest::{Certificate, Client, NoProxy, Proxy};

pub trait Transport: Sync {
    fn post(&self, endpoint: Endpoint, json: Vec<u8>) -> Pending<'_, Response>;
}

pub struct Reqwest;

/// These describe another body or connection than ours.
const STALE_HEADERS: [&str; 4] = ["content-length", "accept-encoding", "host", "connection"];

/// Errors are discarded because their text holds the URL.
fn transport_error(_: impl std::error::Error) -> Failure {
    Code::RemoteTransportError.into()
}

fn client(endpoint: &Endpoint) -> reqwest::Result<Client> {
    // It fails only if a provider is installed already.
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but aws-lc takes a minute to build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    // A redirect would take credentials to a place that the user did not choose.
    let mut builder = Client::builder().redirect(reqwest::redirect::Policy::none()).no_proxy();
    let secure = endpoint.url.starts_with("https:");
    if let Some(proxy) = endpoint.https_proxy.as_ref().filter(|_| secure).or(endpoint.http_proxy.as_ref()) {
        builder =
            builder.proxy(Proxy::all(proxy)?.no_proxy(endpoint.no_proxy.as_deref().and_then(NoProxy::from_string)));
    } else if !secure {
        // Loading the system's roots is the slowest part of a plain request.
        return builder.tls_certs_only([]).build();
    }
    // Node, too, goes on without a file that it cannot read.
    let extra_roots = endpoint.extra_ca_file.as_ref().and_then(|path| std::fs::read(path).ok());
    builder.tls_certs_merge(Certificate::from_pem_bundle(&extra_roots.unwrap_or_default())?).build()
}

impl Transport for Reqwest {
    fn post(&self, endpoint: Endpoint, json: Vec<u8>) -> Pending<'_, Response> {
        Box::pin(async move {
            let body = match endpoint.headers.get("content-encoding") {
                Some(encoding) if encoding == "zstd" => zstd::bulk::compress(&json, 0).map_err(transport_error)?,
                _ => json,
            };
            let mut request = client(&endpoint).map_err(transport_error)?.post(&endpoint.url).body(body);
            for (name, value) in endpoint.headers.iter().filter(|(name, _)| !STALE_HEADERS.contains(&name.as_str())) {
                request = request.header(name, value);
            }
            let response = request.send().await.map_err(transport_error)?;
            let headers = response.headers().iter();
            Ok(Response {
                status: response.status().as_u16(),
                headers: headers
                    .filter_map(|(name, value)| Some((name.to_string(), value.to_str().ok()?.into())))
                    .collect(),
                body: response.bytes_stream().map_err(transport_error).boxed(),
            })
        })
    }
}
