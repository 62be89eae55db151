//! An open session.

use std::time::Duration;

use tokio::task::JoinHandle;
use tokio_postgres::{Client, Error};

/// How long the goodbye to a server may take.
const CLOSING: Duration = Duration::from_millis(100);

pub(crate) struct Session {
    pub client: Client,
    /// Moves the client's messages, whenever the runtime runs.
    pub(super) task: JoinHandle<Result<(), Error>>,
}

impl Session {
    /// Tells the server that the session is over, so that it logs no broken connection.
    pub async fn close(self) {
        drop(self.client);
        let _ = tokio::time::timeout(CLOSING, self.task).await;
    }
}

/// The driver's own text names only the kind of an error.
pub(crate) fn cause(error: &Error) -> String {
    match (error.as_db_error(), std::error::Error::source(error)) {
        (Some(refusal), _) => refusal.message().into(),
        (_, Some(source)) => format!("{error}: {source}"),
        _ => error.to_string(),
    }
}
