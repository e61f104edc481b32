package snippet

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"al.essio.dev/pkg/shellescape"
)

// field is a key and a literal that JSON, YAML and HCL all read alike.
type field struct{ key, literal string }

type fields []field

func (all fields) json() string {
	var members []string
	for _, s := range all {
		members = append(members, textValue(s.key)+": "+s.literal)
	}
	return "{" + strings.Join(members, ", ") + "}"
}

// yaml starts its first line with first, which may open a list item, and the others with indent.
func (all fields) yaml(first, indent string) string {
	var b strings.Builder
	for _, s := range all {
		fmt.Fprintf(&b, "%s%s: %s\n", first, s.key, s.literal)
		first = indent
	}
	return b.String()
}

var hclTemplates = strings.NewReplacer("${", "$${", "%{", "%%{")

// hcl aligns its values, as terraform fmt would.
func (all fields) hcl(indent string) string {
	width := 0
	for _, s := range all {
		width = max(width, len(s.key))
	}
	var b strings.Builder
	for _, s := range all {
		fmt.Fprintf(&b, "%s%-*s = %s\n", indent, width, s.key, hclTemplates.Replace(s.literal))
	}
	return b.String()
}

// textValue quotes text with only the escapes that the three languages share.
func textValue(text string) string {
	var b strings.Builder
	for _, r := range text {
		switch {
		case r == '"' || r == '\\':
			b.WriteString(`\` + string(r))
		case r <= 0xFFFF && !unicode.IsPrint(r):
			fmt.Fprintf(&b, `\u%04x`, r)
		default:
			b.WriteRune(r)
		}
	}
	return `"` + b.String() + `"`
}

var (
	notInKey = regexp.MustCompile(`\W+`)
	// YAML reads these bare words as booleans or null.
	notAKey = regexp.MustCompile(`(?i)^(\d.*|y|n|yes|no|on|off|true|false|null|)$`)
)

// shellOperand is a command's last argument, kept from being read as a flag.
func shellOperand(text string) string {
	if strings.HasPrefix(text, "-") {
		return "-- " + shellescape.Quote(text)
	}
	return shellescape.Quote(text)
}

// resourceKey makes of a name an identifier that suits both a bundle and Terraform.
func resourceKey(name string) string {
	key := notInKey.ReplaceAllString(name, "_")
	if notAKey.MatchString(key) {
		return "endpoint_" + key
	}
	return key
}
