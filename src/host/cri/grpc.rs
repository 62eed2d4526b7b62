//! Unary gRPC calls over a Unix socket, blocking.

use std::os::unix::net::UnixStream;
use std::time::Duration;

use tonic::client::Grpc;
use tonic::codegen::http::uri::PathAndQuery;
use tonic::metadata::MetadataValue;
use tonic::transport::Endpoint;
use tonic::{Request, Status};

pub struct Client {
    runtime: tokio::runtime::Runtime,
    channel: tonic::transport::Channel,
}

impl Client {
    pub fn connect(socket: &str) -> std::io::Result<Self> {
        // tonic would bury why a connection fails under "transport error".
        UnixStream::connect(socket)?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let endpoint = Endpoint::from_shared(format!("unix://{socket}")).map_err(std::io::Error::other)?;
        let channel = runtime.block_on(async { endpoint.connect_lazy() });
        Ok(Self { runtime, channel })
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
        match self.runtime.block_on(async { tokio::time::timeout(deadline, call).await }) {
            Ok(reply) => reply.map(tonic::Response::into_inner),
            Err(_) => Err(Status::deadline_exceeded(format!("no answer within {} s", deadline.as_secs()))),
        }
    }
}
