//! What a role demands of a JWT's claims.

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde_json::Value;
use warpseal_wire::admin::JwtRules;

pub(crate) const DEFAULT_LEEWAY: u64 = 60;
const LONGEST_LEEWAY: u64 = 600;
const LONGEST_SUBJECT: usize = 255;

/// Every JWT of the issuer that is meant for this server has these, so they single out nobody.
const COMMON_CLAIMS: [&str; 2] = ["iss", "aud"];
/// So do these, with which all subjects of Kubernetes, GitHub and GitLab begin.
const COMMON_STARTS: [&str; 3] = ["system:serviceaccount:", "repo:", "project_path:"];

/// Refuses rules that would let in whoever the issuer has given any JWT.
pub(crate) fn check_rules(rules: &JwtRules) -> Result<(), String> {
    let is_bound = |(name, values): (&String, &Vec<String>)| {
        let is_everyone = |value: &String| {
            value
                .strip_suffix('*')
                .is_some_and(|start| COMMON_STARTS.iter().any(|it| it.starts_with(start)))
        };
        let outermost = name.strip_prefix('/').and_then(|it| it.split('/').next()).unwrap_or(name);
        !COMMON_CLAIMS.contains(&outermost) && !values.iter().any(is_everyone)
    };
    let is_pattern = |value: &String| {
        !value.is_empty() && !value.strip_suffix('*').unwrap_or(value).contains('*')
    };
    let is_sound = |(name, values): (&String, &Vec<String>)| {
        !name.is_empty() && !values.is_empty() && values.iter().all(is_pattern)
    };
    Err(if rules.issuer.is_empty() {
        "a JWT role needs an issuer".into()
    } else if rules.audiences.is_empty() || rules.audiences.iter().any(String::is_empty) {
        "a JWT role needs an audience, or a JWT for any other service would log in".into()
    } else if !rules.claims.iter().all(is_sound) {
        "a claim needs a name and values, and a value may have a * only at its end".into()
    } else if !rules.claims.iter().any(is_bound) {
        "a JWT role needs a subject or a claim that not everyone has".into()
    } else if rules.leeway.is_some_and(|leeway| leeway > LONGEST_LEEWAY) {
        format!("the leeway is up to {LONGEST_LEEWAY} seconds")
    } else {
        return Ok(());
    })
}

/// Judges a token whose signature is valid. Returns its subject, fit for a log. No error quotes it.
pub(crate) fn check_claims(rules: &JwtRules, token: &str, now: u64) -> Result<String, String> {
    let payload = token.split('.').nth(1).and_then(|text| BASE64_URL_SAFE_NO_PAD.decode(text).ok());
    let claims = payload.and_then(|json| serde_json::from_slice(&json).ok());
    let claims: Value = claims.filter(Value::is_object).ok_or("the JWT's claims are no object")?;

    let time = |name: &str| match claims.get(name) {
        None => Ok(None),
        Some(value) => value.as_f64().map(Some).ok_or(format!("the JWT's {name} is no number")),
    };
    let (now, leeway) = (now as f64, rules.leeway.unwrap_or(DEFAULT_LEEWAY) as f64);
    if time("exp")?.ok_or("the JWT has no exp")? + leeway <= now {
        return Err("the JWT has expired".into());
    }
    if [time("nbf")?, time("iat")?].into_iter().flatten().any(|start| start - leeway >= now + 1.0) {
        return Err("the JWT is not valid yet".into());
    }
    if claims["iss"] != *rules.issuer {
        return Err("the JWT has another issuer".into());
    }
    if !each(&claims["aud"]).iter().any(|given| rules.audiences.iter().any(|own| given == own)) {
        return Err("the JWT has another audience".into());
    }
    for (name, values) in &rules.claims {
        let claim = if name.starts_with('/') { claims.pointer(name) } else { claims.get(name) };
        let mut given = claim.map_or(&[][..], each).iter();
        if !given.any(|given| values.iter().any(|value| is_match(value, given))) {
            return Err(format!("the JWT's claim {name} is absent, or has another value"));
        }
    }
    let subject = claims["sub"].as_str().unwrap_or_default().chars();
    Ok(subject.filter(|letter| !letter.is_control()).take(LONGEST_SUBJECT).collect())
}

/// The elements of a list, or else the one value.
fn each(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

fn is_match(pattern: &str, value: &Value) -> bool {
    let text = match value {
        Value::String(text) => text.clone(),
        Value::Bool(_) | Value::Number(_) => value.to_string(),
        _ => return false,
    };
    pattern.strip_suffix('*').map_or(text == pattern, |start| text.starts_with(start))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claim_that_everyone_has_binds_no_role() {
        let is_bound = |name: &str, value: &str| {
            let mut rules = JwtRules::default();
            (rules.issuer, rules.audiences) = ("issuer".into(), vec!["warpseal".into()]);
            rules.claims.insert(name.into(), vec![value.into()]);
            check_rules(&rules).is_ok()
        };
        for value in
            ["*", "system:*", "system:serviceaccount*", "system:serviceaccount:*", "repo:*"]
        {
            assert!(!is_bound("sub", value), "{value}");
        }
        assert!(!is_bound("/aud/0", "warpseal"));
        assert!(is_bound("sub", "repo:shop/*") && is_bound("/team/aud", "a"));
    }
}
