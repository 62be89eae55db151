//! Addresses as clients of HTTP write them.

use std::fmt;
use std::str::FromStr;

use warpseal_wire::Address;

const SCHEMES: [(&str, &str); 2] = [("http://", "tcp://"), ("https://", "tls://")];

#[derive(Clone)]
pub struct Url(pub Address);

impl FromStr for Url {
    type Err = warpseal::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        SCHEMES
            .iter()
            .fold(text.to_owned(), |text, (web, own)| text.replacen(web, own, 1))
            .parse()
            .map(Self)
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            &SCHEMES.iter().fold(self.0.to_string(), |text, (web, own)| text.replacen(own, web, 1)),
        )
    }
}
