//! gRPC calls over a Unix socket or TLS, blocking.

use std::io;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use tonic::client::Grpc;
use tonic::codegen::http::uri::PathAndQuery;
use tonic::metadata::MetadataValue;
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity};
use tonic::{Code, Request, Status};

use crate::host::base::deadline::Deadline;
use crate::host::trace;
use crate::values::Secret;

#[derive(Clone, prost::Message)]
pub(in crate::host) struct Empty {}

/// The server's CA, and our login. All are PEM.
#[derive(Clone)]
pub struct Tls {
    pub ca: String,
    pub certificate: String,
    pub key: Secret,
}

pub(in crate::host) struct Client {
    runtime: tokio::runtime::Runtime,
    channel: tonic::transport::Channel,
    peer: String,
}

impl Client {
    pub fn connect(socket: &str) -> io::Result<Self> {
        // tonic would bury why a connection fails under "transport error".
        trace::io("connect to", socket, || UnixStream::connect(socket))?;
        Self::new(socket, Endpoint::from_shared(format!("unix://{socket}")).map_err(io::Error::other)?)
    }

    pub fn over_tls(url: &str, tls: &Tls) -> io::Result<Self> {
        let endpoint = Endpoint::from_shared(url.to_owned()).map_err(io::Error::other)?;
        let config = ClientTlsConfig::new()
            .domain_name(endpoint.uri().host().unwrap_or_default().trim_matches(['[', ']']))
            .ca_certificate(Certificate::from_pem(&tls.ca))
            .identity(Identity::from_pem(&tls.certificate, tls.key.expose()));
        Self::new(url, endpoint.tls_config(config).map_err(|_| io::Error::other("its certificates cannot be read"))?)
    }

    fn new(peer: &str, endpoint: Endpoint) -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let channel = runtime.block_on(async { endpoint.connect_lazy() });
        Ok(Self { runtime, channel, peer: peer.to_owned() })
    }

    pub fn call<In, Out>(&self, method: &'static str, message: In, deadline: Duration) -> Result<Out, Status>
    where
        In: prost::Message + 'static,
        Out: prost::Message + Default + 'static,
    {
        let mut request = Request::new(message);
        request.metadata_mut().insert("containerd-namespace", MetadataValue::from_static("k8s.io"));
        let call = async {
            let mut grpc = Grpc::new(self.channel.clone());
            grpc.ready().await.map_err(|error| Status::unavailable(error.to_string()))?;
            grpc.unary(request, PathAndQuery::from_static(method), tonic_prost::ProstCodec::default()).await
        };
        let mut call = std::pin::pin!(call);
        let attempt = |slice| self.runtime.block_on(async { tokio::time::timeout(slice, &mut call).await.ok() });
        let wait = || match Deadline::after(deadline).wait(attempt) {
            Some(reply) => reply.map(tonic::Response::into_inner),
            None => Err(Status::deadline_exceeded(format!("no answer within {} s", deadline.as_secs()))),
        };
        let code = |reply: &Result<Out, Status>| reply.as_ref().map_or_else(Status::code, |_| Code::Ok);
        trace::timed(wait, |reply| format!("gRPC {} {method} -> {:?}", self.peer, code(reply)))
    }

    /// Gives each message of a streaming reply to `take`. `patience` is for each of them.
    pub fn stream<In, Out>(
        &self,
        method: &'static str,
        message: In,
        patience: Duration,
        mut take: impl FnMut(Out) -> io::Result<()>,
    ) -> Result<(), Status>
    where
        In: prost::Message + 'static,
        Out: prost::Message + Default + 'static,
    {
        let stalled = |_| Status::deadline_exceeded(format!("no data received for {} s", patience.as_secs()));
        let all = async {
            let mut grpc = Grpc::new(self.channel.clone());
            let begin = async {
                grpc.ready().await.map_err(|error| Status::unavailable(error.to_string()))?;
                let (path, codec) = (PathAndQuery::from_static(method), tonic_prost::ProstCodec::default());
                grpc.server_streaming(Request::new(message), path, codec).await
            };
            let mut replies = tokio::time::timeout(patience, begin).await.map_err(stalled)??.into_inner();
            while let Some(reply) = tokio::time::timeout(patience, replies.message()).await.map_err(stalled)?? {
                take(reply).map_err(|error| Status::internal(error.to_string()))?;
            }
            Ok(())
        };
        trace::timed(|| self.runtime.block_on(all), |_| format!("gRPC {} {method}", self.peer))
    }
}
