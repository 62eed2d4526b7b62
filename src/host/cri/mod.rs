//! The container runtime, over its CRI socket.

mod messages;
mod sandbox;
mod upkeep;

use std::io::ErrorKind;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tonic::Code;

use self::messages::*;
use crate::excerpt::answers;
use crate::host::grpc::Client;
use crate::host::{Guard, Query, cause, failed, locked};
use crate::values::{Error, Image, Known, Secret};

pub use self::sandbox::{ForeignSandboxes, Network, Sandbox};
pub use self::upkeep::{Sandboxes, UnusedImages};

const DEADLINE: Duration = Duration::from_secs(10);
const PULL_DEADLINE: Duration = Duration::from_secs(15 * 60);
const PIN_LABEL: &str = "io.cri-containerd.pinned";

/// The socket that has last answered, and the connection to it.
static HEALTHY: Mutex<Option<(String, Arc<Client>)>> = Mutex::new(None);

/// How the runtime is doing.
#[derive(Serialize)]
pub struct Health {
    pub socket: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Answer {
    /// CRI v1 works. `config` is what the plugin runs with, less the registries and their passwords.
    Ready { version: String, config: serde_json::Value },
    /// Nothing listens on the socket.
    Down(String),
    /// containerd answers, but has no CRI v1; with the plugin's own error, if it failed to load.
    NoCri(Option<String>),
    /// It is starting, or says that it is not ready.
    NotReady(String),
    /// It takes the connection, and never answers.
    Hung(String),
}

impl Query for Health {
    type Answer = Answer;

    fn ask(&self) -> Known<Answer> {
        let client = match Client::connect(&self.socket) {
            Ok(client) => client,
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                return Err(failed("connect to", &self.socket)(error));
            }
            Err(error) => return Ok(Answer::Down(cause(&error).into())),
        };
        Ok(match status(&client) {
            Ok(answer) => {
                *locked(&HEALTHY) = Some((self.socket.clone(), client.into()));
                answer
            }
            Err(status) if status.code() == Code::Unimplemented => Answer::NoCri(load_error(&client)),
            Err(status) if status.code() == Code::DeadlineExceeded => Answer::Hung(status.message().to_owned()),
            Err(status) => Answer::NotReady(status.message().to_owned()),
        })
    }

    fn excerpt(&self, answer: &mut Answer) {
        if let Answer::Ready { config, .. } = answer {
            *config = answers::document(config);
        }
    }
}

fn status(client: &Client) -> Result<Answer, tonic::Status> {
    let version: VersionResponse = client.call("/runtime.v1.RuntimeService/Version", Empty {}, DEADLINE)?;
    let reply: StatusResponse =
        client.call("/runtime.v1.RuntimeService/Status", StatusRequest { verbose: true }, DEADLINE)?;
    let mut conditions = reply.status.iter().flat_map(|status| &status.conditions);
    // NetworkReady is false until the cluster brings its CNI, which is after the join.
    if let Some(unmet) = conditions.find(|condition| condition.kind == "RuntimeReady" && !condition.status) {
        return Ok(Answer::NotReady(unmet.message.clone()));
    }
    let mut config: serde_json::Value = reply.info.get("config").and_then(|json| json.parse().ok()).unwrap_or_default();
    config.as_object_mut().and_then(|config| config.remove("registry"));
    Ok(Answer::Ready { version: version.runtime_version, config })
}

/// containerd stays up when a plugin fails to load, and keeps the reason.
fn load_error(client: &Client) -> Option<String> {
    let method = "/containerd.services.introspection.v1.Introspection/Plugins";
    let reply: ListPluginsResponse = client.call(method, Empty {}, DEADLINE).ok()?;
    let cri = reply.plugins.into_iter().filter(|plugin| plugin.id == "cri" || plugin.kind == "io.containerd.cri.v1");
    cri.filter_map(|plugin| plugin.init_error).map(|error| error.message).next()
}

/// Whether an image is in the runtime's store.
#[derive(Serialize)]
pub struct Lookup {
    pub socket: String,
    pub image: Image,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stored {
    No,
    Yes,
    /// Stored, and safe from the kubelet's garbage collection.
    Pinned,
}

impl Query for Lookup {
    type Answer = Stored;

    fn ask(&self) -> Known<Stored> {
        let (method, open) = ("/runtime.v1.ImageService/ImageStatus", locked(&HEALTHY).clone());
        let open = open.filter(|(socket, _)| *socket == self.socket);
        let reply: ImageStatusResponse =
            match open.map(|(_, client)| client.call(method, naming(&self.image), DEADLINE)) {
                Some(Ok(reply)) => reply,
                Some(Err(status)) if status.code() == Code::DeadlineExceeded => {
                    return Err(Error::timed_out(status.message()));
                }
                // The runtime may have been restarted since.
                _ => call(&self.socket, method, naming(&self.image), DEADLINE)?,
            };
        Ok(reply.image.map_or(Stored::No, |image| if image.pinned { Stored::Pinned } else { Stored::Yes }))
    }
}

impl Guard<'_> {
    /// `login` is a registry's URL and its `user:password`. containerd shows it to no other host.
    pub fn pull(&self, socket: &str, image: &Image, login: Option<(String, Secret)>) -> Known<()> {
        self.require_this_machine()?;
        let auth = login.map(|(server_address, login)| {
            let (username, password) = login.expose().split_once(':').unwrap_or_default();
            AuthConfig { username: username.to_owned(), password: password.to_owned(), server_address }
        });
        call(socket, "/runtime.v1.ImageService/PullImage", ImageRequest { auth, ..naming(image) }, PULL_DEADLINE)
            .map(|Empty {}| ())
    }

    /// Sets the label by which CRI knows a pinned image. Unlike a pull, this needs no registry.
    pub fn pin(&self, socket: &str, image: &Image, pinned: bool) -> Known<()> {
        self.require_this_machine()?;
        let name = image.as_stored().to_string();
        let labels = pinned.then(|| (PIN_LABEL.to_owned(), "pinned".to_owned())).into_iter().collect();
        let request = UpdateImageRequest {
            image: Some(LabelledImage { name, labels, target: Some(Empty {}) }),
            update_mask: Some(FieldMask { paths: vec![format!("labels.{PIN_LABEL}")] }),
        };
        call(socket, "/containerd.services.images.v1.Images/Update", request, DEADLINE).map(|Empty {}| ())
    }
}

fn naming(image: &Image) -> ImageRequest {
    ImageRequest { image: Some(ImageSpec { image: image.to_string() }), auth: None }
}

fn call<Out: prost::Message + Default + 'static>(
    socket: &str,
    method: &'static str,
    message: impl prost::Message + 'static,
    deadline: Duration,
) -> Known<Out> {
    let client = Client::connect(socket).map_err(failed("connect to", socket))?;
    client.call(method, message, deadline).map_err(|status| match status.code() {
        Code::DeadlineExceeded => Error::timed_out(status.message()),
        _ => Error::failed(status.message()),
    })
}
