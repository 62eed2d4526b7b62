//! What is read from X.509 certificates. Verifying them is TLS's job.

use sha2::{Digest, Sha256};
use x509_cert::Certificate;
use x509_cert::der::{DecodePem, Encode};

const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
const END: &str = "-----END CERTIFICATE-----";

/// Each certificate of a PEM file, as PEM.
pub fn blocks(pem: &str) -> Vec<String> {
    pem.split(BEGIN)
        .skip(1)
        .filter_map(|rest| rest.split_once(END))
        .map(|(body, _)| format!("{BEGIN}{body}{END}\n"))
        .collect()
}

/// kubeadm's pin: the hash of the public key, so that it outlives a renewal.
pub fn pin(block: &str) -> Option<String> {
    let key = Certificate::from_pem(block).ok()?.tbs_certificate().subject_public_key_info().to_der().ok()?;
    Some(Sha256::digest(key).iter().fold("sha256:".to_owned(), |pin, byte| format!("{pin}{byte:02x}")))
}

pub fn pins(pem: &str) -> Vec<String> {
    blocks(pem).iter().filter_map(|block| pin(block)).collect()
}

pub fn common_name(pem: &str) -> Option<String> {
    let certificate = Certificate::from_pem(blocks(pem).first()?).ok()?;
    Some(certificate.tbs_certificate().subject().common_name().ok()??.value().into_owned())
}
