//! Reading a service's log while the join goes on, for a reason not to wait any longer.

use std::sync::{Arc, OnceLock};

use crate::facts::Facts;
use crate::host::lines::KillOnDrop;
use crate::node::logs;
use crate::node::logs::Reader;
use crate::operations::diagnose::Cause;
use crate::values::{Error, Known};

pub struct Watch {
    found: Arc<OnceLock<Cause>>,
    _kill_on_drop: KillOnDrop,
}

impl Watch {
    pub fn start(facts: &Facts, service: &str, is_member: bool) -> Known<Self> {
        let (mut reader, lines, found) =
            (Reader::new(Some(is_member))?, logs::follow(facts, service)?, Arc::new(OnceLock::new()));
        let watch = Self { found: Arc::clone(&found), _kill_on_drop: lines.kill_on_drop() };
        reader.open(&format!("{}{service}", logs::LOG_OF));
        let read = move || {
            lines.each(|line| {
                reader.read(line);
                reader.reason_to_stop().map(|cause| found.get_or_init(|| cause.into())).is_none()
            })
        };
        std::thread::Builder::new().spawn(read).map_err(Error::failed)?;
        Ok(watch)
    }

    pub fn cause(&self) -> Option<&Cause> {
        self.found.get()
    }

    pub fn alarm(&self) -> impl Fn() -> bool + Send + Sync + 'static {
        let found = Arc::clone(&self.found);
        move || found.get().is_some()
    }
}
