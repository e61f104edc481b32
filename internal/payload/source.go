package payload

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

type format string

const (
	jsonFormat    format = "JSON"
	rawFormat     format = "raw JSON"
	csvFormat     format = "CSV"
	tsvFormat     format = "TSV"
	parquetFormat format = "Parquet"
	textFormat    format = "text"
	vegetaFormat  format = "vegeta targets"

	// These two are JSON whose orient the user has stated.
	pandasColumnsFormat format = "pandas-columns"
	pandasIndexFormat   format = "pandas-index"
)

// formatNamed serves both --payload-format and file extensions.
var formatNamed = map[string]format{
	"json": jsonFormat, "jsonl": jsonFormat, "ndjson": jsonFormat, "raw": rawFormat,
	"csv": csvFormat, "tsv": tsvFormat, "parquet": parquetFormat, "text": textFormat, "vegeta": vegetaFormat,
	"pandas-columns": pandasColumnsFormat, "pandas-index": pandasIndexFormat,
}

// headSize is how much of a file is looked at to tell its format and dialect.
const headSize = 256 << 10

// A sink takes the records of an input. Their memory is reused after each call.
type sink interface {
	// value takes one JSON value.
	value(at place, text []byte) error
	// header starts a table and returns the positions of the cells that it wants.
	header(at place, names []string, cells cellSyntax) ([]int, error)
	row(at place, cells []string) error
}

// cellSyntax tells cells that still need a type from those that are JSON already.
type cellSyntax bool

const (
	textCells cellSyntax = false
	jsonCells cellSyntax = true
)

// source reads the files of one input into a sink.
type source struct {
	*settings
	notes
	sink sink

	readAs string
	// separator is that of the CSV being read.
	separator rune
	// piecemeal is set where the records are pieces and not a user's whole bodies:
	// lines of text, or the elements of an array too large for one request.
	piecemeal bool
	// rowsOnly is set where the records are rows even if a column is named like an envelope.
	rowsOnly bool
	// example is set for MLflow's input_example.json, which is a model's input and not yet a request.
	example bool

	// sentBeside and unsent name the other fields of rows that give a query or prompt.
	sentBeside, unsent nameList
}

// verbatim reports whether JSON values are sent byte for byte.
func (s *source) verbatim() bool {
	return s.format == rawFormat || s.isPlain() && !s.reshapesRows() && !s.piecemeal && !s.example
}

// read reads a file, a folder of parts, a model's folder, a table or standard input.
func (s *source) read(name string) error {
	if name == "-" {
		if s.Stdin == nil {
			return errors.New("standard input is not available here; give a file")
		}
		return s.readStream(s.name, s.Stdin)
	}
	if s.Table != nil {
		if fetch := s.Table(name); fetch != nil {
			return s.readFetched(name, fetch)
		}
	}
	name = ModelFolder(name)
	if found, err := s.findExamples(name); err != nil {
		return err
	} else if found != nil {
		return s.readExample(name, found)
	}
	s.example = isExampleName(name)
	names, err := s.parts(name)
	if err != nil {
		return err
	}
	for _, name := range names {
		if err := s.readFile(name); err != nil {
			return err
		}
	}
	if len(names) > 1 {
		s.readAs += " in " + counted(len(names), "part")
	}
	return nil
}

func (s *settings) open(name string) (fs.File, error) {
	if s.FS != nil {
		return s.FS.Open(name)
	}
	return os.Open(name)
}

func (s *settings) stat(name string) (fs.FileInfo, error) {
	if s.FS != nil {
		return fs.Stat(s.FS, name)
	}
	return os.Stat(name)
}

func (s *source) readFile(name string) error {
	file, err := s.open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	return s.readStream(name, file)
}

func (s *source) readStream(name string, file io.Reader) error {
	stream := bufio.NewReaderSize(file, headSize)
	if startsWith(stream, "\x1f\x8b") {
		packed := &meter{Reader: stream}
		unpacked, err := gzip.NewReader(packed)
		if err != nil {
			return fmt.Errorf("%s: damaged gzip: %w", name, err)
		}
		file = &inflation{meter{Reader: unpacked}, packed}
		stream = bufio.NewReaderSize(file, headSize)
	}
	if s.format == parquetFormat || startsWith(stream, "PAR1\x15") {
		s.readAs = string(parquetFormat)
		return s.readParquet(&part{name, "row"}, file, stream)
	}
	if startsWith(stream, "PK\x03\x04") {
		return fmt.Errorf("%s is a workbook or a zip archive; save the data as CSV, or unpack it", name)
	}

	text := bufio.NewReaderSize(transform.NewReader(stream, unicode.BOMOverride(transform.Nop)), headSize)
	head, err := text.Peek(headSize)
	whole := errors.Is(err, io.EOF)
	if err != nil && !whole {
		return fmt.Errorf("cannot read %s: %w", name, err)
	}
	head = bytes.TrimSpace(head)
	if len(head) == 0 && whole {
		return nil // Spark writes empty parts
	}
	if bytes.HasPrefix(head, []byte("```")) {
		return fmt.Errorf("%s starts with a Markdown code fence; remove the ``` lines", name)
	}
	if bytes.Contains(head, []byte("\r")) && !bytes.Contains(head, []byte("\n")) {
		head = bytes.ReplaceAll(head, []byte("\r"), []byte("\n"))
		text = bufio.NewReaderSize(carriageReturns{text}, headSize)
	}
	return s.readText(&part{name, "line"}, text, cmp.Or(s.format, s.detect(name, head)))
}

func (s *source) readText(p *part, text *bufio.Reader, f format) error {
	switch f {
	case csvFormat, tsvFormat:
		return s.readCSV(p, text, f)
	case textFormat:
		return s.readLines(p, text)
	case vegetaFormat:
		return s.readVegeta(p, text)
	case parquetFormat:
		return fmt.Errorf("%s is not a Parquet file, or is damaged; export it again", p.name)
	default:
		return s.readJSON(p, text)
	}
}

// detect goes by the extension where that is telling, and otherwise by the content.
func (s *source) detect(name string, head []byte) format {
	extension := path.Ext(strings.TrimSuffix(strings.ToLower(name), ".gz"))
	named := formatNamed[strings.TrimPrefix(extension, ".")]
	switch {
	case looksLikeVegeta(head):
		return vegetaFormat
	case named == tsvFormat && !bytes.Contains(head, []byte("\t")) && sniffDialect(head, csvFormat).regular:
		return csvFormat // saved again with another separator
	case named != "":
		return named
	case looksLikeJSON(head):
		return jsonFormat
	case s.tabular:
		return csvFormat
	case s.Replay == "" && len(s.queryColumns) == 0 && !s.isModel() && !namesAQuery(head):
		return textFormat
	case extension == ".txt" && !sniffDialect(head, csvFormat).regular:
		return textFormat
	default:
		return csvFormat
	}
}

// namesAQuery reports whether text is a table whose first row has one of the usual names of a query or prompt.
func namesAQuery(head []byte) bool {
	d := sniffDialect(head, csvFormat)
	return d.regular && findFirst(d.rows[0].cells, slices.Concat(textNames, vectorNames, conversationNames)...) >= 0
}

func startsWith(r *bufio.Reader, magic string) bool {
	head, _ := r.Peek(len(magic)) // a failure shows again at the next read
	return string(head) == magic
}

// meter counts the bytes read.
type meter struct {
	io.Reader
	bytes int64
}

func (m *meter) Read(p []byte) (int, error) {
	n, err := m.Reader.Read(p)
	m.bytes += int64(n)
	return n, err
}

// inflation stops a gzip stream that swells beyond reason.
type inflation struct {
	unpacked meter
	packed   *meter
}

func (r *inflation) Read(p []byte) (int, error) {
	if r.unpacked.bytes > freeInflation+maxInflation*r.packed.bytes {
		return 0, fmt.Errorf("the gzip data expands more than %d times; if it is sound, unpack it first", maxInflation)
	}
	return r.unpacked.Read(p)
}

// carriageReturns reads the line ends of Excel's "CSV (Macintosh)" as line feeds.
type carriageReturns struct{ io.Reader }

func (r carriageReturns) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	for i, c := range p[:n] {
		if c == '\r' {
			p[i] = '\n'
		}
	}
	return n, err
}
