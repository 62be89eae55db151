//! `auth/MOUNT/login`, the one call with a body and no token. The body says which method it is.

use hyper::StatusCode;
use hyper::body::Incoming;
use hyper::http::request::Parts;
use warpseal_wire::{Code, Refusal};

use super::failure::Failure;
use super::ignored::Ignored;
use super::json::Object;
use super::reply::Reply;
use super::{auth, headers};
use crate::http::Connection;
use crate::http::body::Reader;
use crate::origin::Origin;
use crate::service::Attempt;

/// It fits a JWT with hundreds of groups.
const LONGEST_BODY: usize = 32 << 10;

impl Connection<'_> {
    pub(super) async fn log_in(
        &self,
        head: &Parts,
        origin: Origin,
        mount: &str,
        body: Incoming,
    ) -> Result<(Reply, Vec<String>), Failure> {
        let service = &self.context.service;
        // Whatever token came before, its time and memory are now a stranger's.
        self.distrust(self.context.settings.greeting_time);
        self.pace.note_secret();
        self.conceal();

        // Vault's status for a login that is not valid is 400, except under Kubernetes.
        let failure = |refusal: Refusal| match refusal.code {
            Code::Unauthenticated if mount != "kubernetes" => {
                Failure::from(refusal).with_status(StatusCode::BAD_REQUEST)
            }
            _ => refusal.into(),
        };
        let answered = async {
            let mut reader = Reader { body, caller: None, pace: &self.pace };
            let body = reader.read_unmetered(LONGEST_BODY).await.map_err(Failure::own)?;
            let body = Object::of_body(&body)?;
            let [role_id, secret_id, jwt, role, name] =
                ["role_id", "secret_id", "jwt", "role", "name"].map(|name| body.word(name));
            let words = [role_id?, secret_id?, jwt?, role?, name?];
            // A value that was read from a file has a line end, and perhaps a byte-order mark.
            let is_padding = |letter: char| letter.is_whitespace() || letter == '\u{feff}';
            let words =
                words.each_ref().map(|it| it.as_deref().map(|it| it.trim_matches(is_padding)));
            let attempt = match (words, &self.greeting.certificate) {
                ([Some(role_id), Some(secret_id), None, ..], _) => {
                    Attempt::AppRole { role_id, secret_id }
                }
                ([None, None, Some(jwt), Some(role), _], _) => Attempt::Jwt { role, jwt },
                ([None, None, None, None, role], Some(certificate)) => {
                    Attempt::Certificate { role, certificate }
                }
                _ => {
                    let why = "a login needs role_id and secret_id, or role and jwt, or a client certificate";
                    return Err(why.into());
                }
            };
            let proof = service.prove(attempt, origin).await.map_err(failure)?;
            let tenant = proof.role.tenant.clone();
            let ignored = headers::check(&head.headers, &tenant)?;
            self.pace.trust();
            self.pace.working();
            let (token, record) = service.log_in(proof).await.map_err(failure)?;
            let warnings =
                [body.unread().collect::<Ignored>().warning("members"), ignored.warning("headers")];
            Ok((
                auth::reply(token.expose(), &tenant, &record),
                warnings.into_iter().flatten().collect(),
            ))
        };
        answered.await.inspect_err(|failure: &Failure| {
            if !failure.is_recorded {
                service.refused((None, origin), "login", &failure.refusal);
            }
        })
    }
}
