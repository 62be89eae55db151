//! The settings in a connection URL, by libpq's grammar, and in libpq's variables.
//!
//! No error quotes a value, since a mistyped URL can have its password anywhere.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;
use zeroize::Zeroizing;

use crate::Error;

/// The keywords that have libpq's meaning, each with its variable if it has one.
const SUPPORTED: &[(&str, &str)] = &[
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("passfile", "PGPASSFILE"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("client_encoding", "PGCLIENTENCODING"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
    ("fallback_application_name", ""),
    ("keepalives", ""),
    ("keepalives_idle", ""),
    ("keepalives_interval", ""),
    ("keepalives_count", ""),
    ("tcp_user_timeout", ""),
    ("gssencmode", "PGGSSENCMODE"),
    ("sslmode", "PGSSLMODE"),
    ("sslcompression", "PGSSLCOMPRESSION"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("sslpassword", ""),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslsni", "PGSSLSNI"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION"),
    ("ssl_max_protocol_version", "PGSSLMAXPROTOCOLVERSION"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("load_balance_hosts", "PGLOADBALANCEHOSTS"),
];

/// Those that are refused.
const UNSUPPORTED: &[(&str, &str)] = &[
    ("service", "PGSERVICE"),
    ("sslcrl", "PGSSLCRL"),
    ("sslcrldir", "PGSSLCRLDIR"),
    ("sslcertmode", "PGSSLCERTMODE"),
    ("requiressl", "PGREQUIRESSL"),
    ("requirepeer", "PGREQUIREPEER"),
    ("require_auth", "PGREQUIREAUTH"),
    ("krbsrvname", "PGKRBSRVNAME"),
    ("gsslib", "PGGSSLIB"),
    ("gssdelegation", "PGGSSDELEGATION"),
    ("min_protocol_version", "PGMINPROTOCOLVERSION"),
    ("max_protocol_version", "PGMAXPROTOCOLVERSION"),
    ("replication", ""),
];

/// Each keyword's text, and the variable that it came from unless that was the URL.
#[derive(Default)]
pub(super) struct Keywords(BTreeMap<&'static str, (Zeroizing<String>, Option<&'static str>)>);

impl Keywords {
    /// Reads `postgres://[USER[:PASSWORD]@][HOST][:PORT][,...][/DBNAME][?KEYWORD=VALUE[&...]]`.
    pub fn parse(url: &str) -> Result<Self, Error> {
        let (_, rest) = url.split_once("://").ok_or_else(|| unreadable("it lacks ://"))?;
        let (mut this, (credentials, rest)) = (Self::default(), split_credentials(rest));
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (hosts, dbname) = rest.split_once('/').unwrap_or((rest, ""));
        if dbname.contains('@') {
            return Err(unreadable(
                "write / as %2F in a password, and @ as %40 in a database's name",
            ));
        }
        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
        let (hosts, ports): (Vec<_>, Vec<_>) =
            hosts.split(',').map(split_host).collect::<Result<_, _>>()?;
        for (keyword, text) in [
            ("user", user),
            ("password", password),
            ("host", &hosts.join(",")),
            ("port", &ports.join(",")),
            ("dbname", dbname),
        ] {
            if !text.is_empty() {
                this.0.insert(keyword, (decoded(text)?, None));
            }
        }
        this.add_query(query)?;
        Ok(this)
    }

    /// Fills in what the URL leaves out.
    pub fn add_environment(&mut self) -> Result<(), Error> {
        let value = |variable: &str| std::env::var_os(variable).filter(|_| !variable.is_empty());
        for (keyword, variable) in UNSUPPORTED {
            if value(variable).is_some_and(|it| !it.is_empty()) {
                let why = format!("{variable} is set, but PostgreSQL's {keyword} is not supported");
                return Err(Error::Invalid(why));
            }
        }
        for (keyword, variable) in SUPPORTED {
            if let Some(value) = value(variable).filter(|_| !self.0.contains_key(keyword)) {
                let text = value.into_string();
                let text = text.map_err(|_| Error::Invalid(format!("{variable} is not text")))?;
                self.0.insert(keyword, (text.into(), Some(variable)));
            }
        }
        Ok(())
    }

    /// Empty text asks for the default.
    pub fn text(&self, keyword: &str) -> Option<&str> {
        self.0.get(keyword).map(|(text, _)| text.as_str()).filter(|text| !text.is_empty())
    }

    pub fn number(&self, keyword: &str) -> Result<Option<i32>, Error> {
        let number = self.0.get(keyword).map(|(text, _)| text.trim().parse());
        number.transpose().map_err(|_| self.wrong(keyword, "must be a whole number"))
    }

    /// The meaning of one of several words.
    pub fn choice<T: Copy>(&self, keyword: &str, words: &[(&str, T)]) -> Result<Option<T>, Error> {
        let Some((text, _)) = self.0.get(keyword) else { return Ok(None) };
        let meaning = words.iter().find(|(word, _)| word == &**text).map(|(_, it)| Some(*it));
        meaning.ok_or_else(|| {
            let words: Vec<_> = words.iter().map(|(word, _)| *word).collect();
            self.wrong(keyword, &format!("can only be {}", words.join(", ")))
        })
    }

    /// The variable that gave a keyword, unless the URL did.
    pub fn variable(&self, keyword: &str) -> Option<&'static str> {
        self.0.get(keyword).and_then(|(_, variable)| *variable)
    }

    pub fn wrong(&self, keyword: &str, why: &str) -> Error {
        Error::Invalid(match self.variable(keyword) {
            Some(variable) => format!("{variable}, PostgreSQL's {keyword}, {why}"),
            None => format!("{keyword} in the PostgreSQL URL {why}"),
        })
    }

    fn add_query(&mut self, query: &str) -> Result<(), Error> {
        let mut follows_password = false;
        let pairs: Vec<_> = query.split_terminator('&').collect();
        for (index, pair) in pairs.iter().enumerate() {
            let may_be_secret =
                follows_password || pairs[index..].iter().any(|it| it.contains('@'));
            let (keyword, value) = pair.split_once('=').unwrap_or((pair, ""));
            let (keyword, value) = match (decoded(keyword)?, decoded(value)?) {
                // As JDBC writes it.
                (keyword, value) if (&**keyword, &**value) == ("ssl", "true") => {
                    ("sslmode", Zeroizing::new("require".into()))
                }
                (keyword, value) => (known(&keyword, may_be_secret)?, value),
            };
            if !pair.contains('=') {
                return Err(self.wrong(keyword, "has no value"));
            }
            follows_password |= keyword.ends_with("password");
            self.0.insert(keyword, (value, None));
        }
        // PostgreSQL's own errors quote most of these.
        let is_mixed = |keyword: &str, text: &str| {
            !keyword.ends_with("password") && text.contains("password=")
        };
        match self.0.iter().find(|(keyword, (text, _))| is_mixed(keyword, text)) {
            Some((keyword, _)) => {
                Err(self.wrong(keyword, "runs into a password; is a ? or & missing?"))
            }
            None => Ok(()),
        }
    }
}

/// Splits at the `@` before the hosts. A password may hold an `@` of its own.
fn split_credentials(text: &str) -> (&str, &str) {
    let authority = text.split('/').next().unwrap_or(text);
    let Some(first) = authority.find('@') else { return ("", text) };
    // Without a path, the first may be in the query, and libpq would send all before it as the user.
    if authority[..first].split_once('?').is_some_and(|(_, query)| {
        SUPPORTED.iter().any(|(keyword, _)| query.split('=').next() == Some(keyword))
    }) {
        return ("", text);
    }
    let end = authority[first..].find('?').map_or(authority.len(), |query| first + query);
    let last = authority[..end].rfind('@').unwrap_or(first);
    (&text[..last], &text[last + 1..])
}

fn split_host(text: &str) -> Result<(&str, &str), Error> {
    let Some(inner) = text.strip_prefix('[') else {
        return Ok(text.split_once(':').unwrap_or((text, "")));
    };
    let split = inner.split_once(']').and_then(|(host, port)| match port {
        "" => Some((host, port)),
        _ => Some((host, port.strip_prefix(':')?)),
    });
    split
        .filter(|(host, _)| !host.is_empty())
        .ok_or_else(|| unreadable("an IPv6 host is [ADDRESS]:PORT"))
}

fn decoded(text: &str) -> Result<Zeroizing<String>, Error> {
    let is_escape =
        |rest: &str| rest.get(..2).is_some_and(|it| hex::decode(it).is_ok() && it != "00");
    let decoded = percent_decode_str(text).decode_utf8().ok();
    let decoded = decoded.filter(|_| text.split('%').skip(1).all(is_escape));
    Ok(decoded
        .ok_or_else(|| unreadable("a % does not begin an escape of UTF-8; write it as %25"))?
        .into_owned()
        .into())
}

/// An unknown keyword may be the piece of a password after an `&` or a `?`. There it is quoted only
/// if it is a near miss of a real one.
fn known(given: &str, may_be_secret: bool) -> Result<&'static str, Error> {
    let find = |all: &[(&'static str, &str)]| all.iter().map(|it| it.0).find(|it| *it == given);
    if let Some(keyword) = find(SUPPORTED) {
        return Ok(keyword);
    }
    let distance = |keyword: &&str| strsim::damerau_levenshtein(keyword, &given.to_lowercase());
    let meant = SUPPORTED.iter().map(|it| it.0).min_by_key(distance).filter(|it| distance(it) <= 2);
    let is_word = given.len() <= 32
        && given.bytes().all(|it| it.is_ascii_alphanumeric() || b"_-.[]".contains(&it));
    Err(Error::Invalid(match (find(UNSUPPORTED), meant) {
        (Some(keyword), _) => format!("{keyword} in the PostgreSQL URL is not supported"),
        _ if given == "ssl" => "ssl in the PostgreSQL URL can only be true; see sslmode".into(),
        (_, Some(meant)) if !may_be_secret || meant.len() > 6 => {
            format!("unknown setting {given:?} in the PostgreSQL URL; did you mean {meant}?")
        }
        _ if is_word && !may_be_secret => {
            format!("unknown setting {given:?} in the PostgreSQL URL")
        }
        _ => "the PostgreSQL URL has an unknown setting, which is not shown since it may be part \
              of a password; there, write & as %26 and ? as %3F"
            .into(),
    }))
}

fn unreadable(why: &str) -> Error {
    Error::Invalid(format!("the PostgreSQL URL cannot be read: {why}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(url: &str) -> Result<String, Error> {
        let all = Keywords::parse(&format!("postgres://{url}"))?.0.into_iter();
        Ok(all
            .map(|(keyword, (text, _))| format!("{keyword}={}", *text))
            .collect::<Vec<_>>()
            .join(" "))
    }

    #[test]
    fn each_part_of_a_url_is_a_keyword() {
        for (url, due) in [
            ("", ""),
            ("u:p%40+#?@h:1/d%20b", "dbname=d b host=h password=p@+#? port=1 user=u"),
            ("u:p@ss@h", "host=h password=p@ss user=u"),
            ("[::1]:1,b,%2Ftmp:3/", "host=::1,b,/tmp port=1,,3"),
            ("h?password=a@b=", "host=h password=a@b="),
            ("h/d?host=/tmp&sslmode=disable&ssl=true&", "dbname=d host=/tmp sslmode=require"),
        ] {
            assert_eq!(read(url).as_deref(), Ok(due));
        }
    }

    #[test]
    fn a_fault_is_named_and_no_piece_of_a_password_quoted() {
        for (url, cause) in [
            (
                "u:hunter@h/d?sslmod=require",
                "\"sslmod\" in the PostgreSQL URL; did you mean sslmode?",
            ),
            ("h/d?password=hunter&sslmod=require", "\"sslmod\""),
            ("u:hunter@h/d?pool_size=3", "\"pool_size\""),
            ("h/d?sslcrl=hunter", "sslcrl in the PostgreSQL URL is not supported"),
            ("h/d?sslmode", "sslmode in the PostgreSQL URL has no value"),
            ("h/d?sslpassword=a&hunter", "not shown"),
            ("h/d?password:hunter", "not shown"),
            ("u:1/a?hunter=b@h/d", "not shown"),
            ("u:1/hunter@h/d", "%2F"),
            ("u:hunter%@h/d", "%25"),
            ("h/d&password=hunter", "dbname in the PostgreSQL URL runs into a password"),
            ("[hunter/d", "IPv6"),
        ] {
            let error = read(url).unwrap_err().to_string();
            assert!(error.contains(cause) && !error.contains("hunter"), "{url}: {error}");
        }
    }
}
