//! Connections for ureq that keep to our [`Deadline`]s. ureq's timeouts count wall-clock time, even while we
//! wait for a CPU, so a busy host would take a server for dead.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use ureq::config::Config;
use ureq::http::Uri;
use ureq::http::uri::Authority;
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{
    Buffers, ConnectProxyConnector, ConnectionDetails, Connector, Either, NextTimeout, RustlsConnector, TcpConnector,
    Transport,
};
use ureq::{Agent, Error, Timeout};

use crate::host::base::deadline::Deadline;
use crate::host::clock;

pub(super) const CONNECT_DEADLINE: Duration = Duration::from_secs(5);

/// How long a server may take.
#[derive(Clone, Copy, Debug)]
pub(super) enum TimeLimit {
    /// For the whole of each reply.
    Reply(Duration),
    /// Between any two parts of a download.
    Stall(Duration),
}

impl TimeLimit {
    fn limit(self) -> Duration {
        let (Self::Reply(limit) | Self::Stall(limit)) = self;
        limit
    }
}

pub(super) fn agent(config: Config, time_limit: TimeLimit, as_loopback: Option<Authority>) -> Agent {
    let tls = Tls { inner: RustlsConnector::default(), as_loopback };
    Agent::with_parts(config, ().chain(ConnectProxyConnector::default()).chain(time_limit).chain(tls), Lookup)
}

#[derive(Debug)]
struct Tls {
    inner: RustlsConnector,
    /// The server that is verified as 127.0.0.1. A proxy on the way to it is verified by its own name.
    as_loopback: Option<Authority>,
}

impl<In: Transport> Connector<In> for Tls {
    type Out = <RustlsConnector as Connector<In>>::Out;

    fn connect(&self, details: &ConnectionDetails, chained: Option<In>) -> Result<Option<Self::Out>, Error> {
        if !details.needs_tls() || details.uri.authority() != self.as_loopback.as_ref() {
            return self.inner.connect(details, chained);
        }
        let details = ConnectionDetails {
            uri: &Uri::from_static("https://127.0.0.1"),
            addrs: details.addrs.clone(),
            current_time: details.current_time.clone(),
            run_connector: details.run_connector.clone(),
            register_shutdown: details.register_shutdown.clone(),
            ..*details
        };
        self.inner.connect(&details, chained)
    }
}

fn timeout(after: Duration, reason: Timeout) -> NextTimeout {
    NextTimeout { after: after.into(), reason, ..NextTimeout::default() }
}

#[derive(Debug)]
struct Lookup;

impl Resolver for Lookup {
    fn resolve(&self, uri: &Uri, config: &Config, _: NextTimeout) -> Result<ResolvedSocketAddrs, Error> {
        // An address needs no lookup, which could hang.
        if uri.host().is_some_and(|host| host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()) {
            return DefaultResolver::default().resolve(uri, config, NextTimeout::default());
        }
        let (uri, config) = (uri.clone(), config.clone());
        let resolve = move || DefaultResolver::default().resolve(&uri, &config, NextTimeout::default());
        clock::within(CONNECT_DEADLINE, resolve).ok_or(Error::Timeout(Timeout::Resolve))?
    }
}

impl<In: Transport> Connector<In> for TimeLimit {
    type Out = Either<In, Connection>;

    fn connect(&self, details: &ConnectionDetails, tunnel: Option<In>) -> Result<Option<Self::Out>, Error> {
        if tunnel.is_some() {
            return Ok(tunnel.map(Either::A));
        }
        let now = details.now;
        let details = ConnectionDetails {
            addrs: details.addrs.clone(),
            timeout: timeout(CONNECT_DEADLINE, Timeout::Connect),
            // Freezes ureq's clock: the kernel times each connect, and one that succeeded counts however late we see it.
            current_time: Arc::new(move || now),
            run_connector: details.run_connector.clone(),
            register_shutdown: details.register_shutdown.clone(),
            ..*details
        };
        let tcp = TcpConnector::default().connect(&details, None::<()>)?;
        let deadline = Deadline::after(self.limit());
        Ok(tcp.map(|tcp| Either::B(Connection { tcp: tcp.boxed(), time_limit: *self, deadline })))
    }
}

#[derive(Debug)]
pub(super) struct Connection {
    tcp: Box<dyn Transport>,
    time_limit: TimeLimit,
    deadline: Deadline,
}

impl Transport for Connection {
    fn buffers(&mut self) -> &mut dyn Buffers {
        self.tcp.buffers()
    }

    fn transmit_output(&mut self, amount: usize, _: NextTimeout) -> Result<(), Error> {
        self.deadline = Deadline::after(self.time_limit.limit());
        self.tcp.transmit_output(amount, timeout(self.time_limit.limit(), Timeout::SendRequest))
    }

    fn await_input(&mut self, _: NextTimeout) -> Result<bool, Error> {
        if let TimeLimit::Stall(limit) = self.time_limit {
            self.deadline = Deadline::after(limit);
        }
        let read = |slice| match self.tcp.await_input(timeout(slice, Timeout::RecvBody)) {
            Err(Error::Timeout(_)) => None,
            read => Some(read),
        };
        self.deadline.wait(read).ok_or(Error::Timeout(Timeout::RecvBody))?
    }

    fn is_open(&mut self) -> bool {
        self.tcp.is_open()
    }
}
