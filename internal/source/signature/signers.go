package signature

import (
	"bytes"
	"crypto"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"regexp"

	"github.com/sigstore/sigstore-go/pkg/root"
	"github.com/sigstore/sigstore-go/pkg/verify"
	"github.com/sigstore/sigstore/pkg/signature"
)

var errNoCertificate = errors.New("one is made with a key, not by an identity")

// signer is someone whom a rule trusts.
type signer interface {
	// signed returns why the claim is not theirs, or nil.
	signed(*claim) error
}

// keySigner lists the ways in which a key may sign: cosign has used SHA-256 for
// every key, and then each key's own hash.
type keySigner []signature.Verifier

func newKeySigner(text []byte) (signer, error) {
	// Nothing may follow: a private key beside it would be passed on to the cluster.
	block, rest := pem.Decode(text)
	if block == nil || block.Type != "PUBLIC KEY" || len(bytes.TrimSpace(rest)) > 0 {
		return nil, errors.New("it is not one public key in PEM form\nGive the cosign.pub that \"cosign generate-key-pair\" writes")
	}
	key, err := x509.ParsePKIXPublicKey(block.Bytes)
	if err != nil {
		return nil, err
	}
	plain, err := signature.LoadVerifier(key, crypto.SHA256)
	if err != nil {
		return nil, err
	}
	if own, err := signature.LoadDefaultVerifier(key); err == nil {
		return keySigner{plain, own}, nil
	}
	return keySigner{plain}, nil
}

func (k keySigner) signed(c *claim) error {
	for _, verifier := range k {
		if verifier.VerifySignature(bytes.NewReader(c.signature), bytes.NewReader(c.message)) == nil {
			return nil
		}
	}
	return errors.New("one is not made with a key of the policy")
}

type identitySigner struct {
	verifier *verify.Verifier
	accepted []verify.PolicyOption
}

// newIdentitySigner demands each kind of proof that the trusted root can check.
func newIdentitySigner(rootJSON []byte, identities []Identity) (signer, error) {
	trusted, err := root.NewTrustedRootFromJSON(rootJSON)
	if err != nil {
		return nil, fmt.Errorf("read the trusted root: %w", err)
	}
	if len(trusted.FulcioCertificateAuthorities()) == 0 || len(trusted.RekorLogs())+len(trusted.TimestampingAuthorities()) == 0 {
		return nil, errors.New("the trusted root needs a certificate authority, and a transparency log or a timestamp authority")
	}
	options := []verify.VerifierOption{verify.WithObserverTimestamps(1)}
	if len(trusted.RekorLogs()) > 0 {
		options = append(options, verify.WithTransparencyLog(1))
	}
	if len(trusted.CTLogs()) > 0 {
		options = append(options, verify.WithSignedCertificateTimestamps(1))
	}
	s := &identitySigner{}
	for i, identity := range identities {
		option, err := identity.option()
		if err != nil {
			return nil, fmt.Errorf("identity %d: %w", i+1, err)
		}
		s.accepted = append(s.accepted, option)
	}
	s.verifier, err = verify.NewVerifier(trusted, options...)
	return s, err
}

func (i Identity) option() (verify.PolicyOption, error) {
	if i.Issuer == "" || (i.Subject == "") == (i.SubjectPattern == "") {
		return nil, errors.New("it needs an issuer, and either subject or subjectPattern")
	}
	pattern := i.SubjectPattern
	if pattern != "" {
		if _, err := regexp.Compile(pattern); err != nil {
			return nil, err
		}
		pattern = "^(?:" + pattern + ")$"
	}
	identity, err := verify.NewShortCertificateIdentity(i.Issuer, "", i.Subject, pattern)
	return verify.WithCertificateIdentity(identity), err
}

func (s *identitySigner) signed(c *claim) error {
	evidence, err := c.evidence()
	if err != nil {
		return err
	}
	if evidence.GetVerificationMaterial().GetPublicKey() != nil {
		return errNoCertificate
	}
	_, err = s.verifier.Verify(evidence, verify.NewPolicy(c.artifact, s.accepted...))
	return err
}
