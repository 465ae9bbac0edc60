package interop_test

import (
	"bytes"
	"io"
	"mime/multipart"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gin-gonic/gin"

	"github.com/rota/rota/internal/testing/rig"
)

func init() { gin.SetMode(gin.TestMode) }

func TestGinBindsPathsQueriesAndBodies(t *testing.T) {
	type order struct {
		Item  string `json:"item" form:"item" binding:"required"`
		Count int    `json:"count" form:"count" binding:"min=1"`
	}
	onEach(t, allWires, func(v *visit) {
		engine := gin.New()
		engine.Any("/shops/:shop", func(c *gin.Context) {
			var o order
			if c.Bind(&o) == nil {
				c.String(http.StatusCreated, "%d %s from %s for %s", o.Count, o.Item, c.Param("shop"), c.ClientIP())
			}
		})
		v.serve(engine)
		post := func(contentType, body string) reply {
			return v.send(v.request(http.MethodPost, "/shops/north", strings.NewReader(body), "Content-Type", contentType))
		}

		const want = "2 tea from north for 127.0.0.1"
		v.get("/shops/north?item=tea&count=2").expect(http.StatusCreated, want)
		post(gin.MIMEJSON, `{"item":"tea","count":2}`).expect(http.StatusCreated, want)
		post(gin.MIMEPOSTForm, "item=tea&count=2").expect(http.StatusCreated, want)
		post(gin.MIMEJSON, `{"count":2}`).expect(http.StatusBadRequest, "")
		post(gin.MIMEJSON, `{"item":`).expect(http.StatusBadRequest, "")
	})
}

func TestGinSavesAnUploadAndItsTemporaryFileGoes(t *testing.T) {
	content := noise(1 << 20)
	onEach(t, allWires, func(v *visit) {
		engine, saved := gin.New(), filepath.Join(v.TempDir(), "saved")
		engine.MaxMultipartMemory = 1 << 10
		engine.POST("/", func(c *gin.Context) {
			if temporary, err := saveUpload(c, saved); err != nil {
				c.String(http.StatusInternalServerError, "%v", err)
			} else {
				c.Header("Temporary", temporary)
			}
		})
		v.serve(engine)

		var body bytes.Buffer
		form := multipart.NewWriter(&body)
		part, err := form.CreateFormFile("file", "noise.bin")
		must(v, err)
		_, err = part.Write(content)
		must(v, err)
		must(v, form.Close())
		answer := v.send(v.request(http.MethodPost, "/", &body, "Content-Type", form.FormDataContentType())).expect(http.StatusOK, "")

		got, err := os.ReadFile(saved)
		must(v, err)
		equalBytes(v, got, content)
		temporary := answer.Header.Get("Temporary")
		if _, err := os.Stat(temporary); temporary == "" || !os.IsNotExist(err) {
			v.Errorf("the temporary file %q: %v; want it gone", temporary, err)
		}
	})
}

func saveUpload(c *gin.Context, to string) (temporary string, err error) {
	upload, err := c.FormFile("file")
	if err != nil {
		return "", err
	}
	file, err := upload.Open()
	if err != nil {
		return "", err
	}
	defer file.Close()
	return file.(*os.File).Name(), c.SaveUploadedFile(upload, to)
}

func TestGinStreamsUntilTheClientLeaves(t *testing.T) {
	onEach(t, allWires, func(v *visit) {
		engine, events, clientGone := gin.New(), make(chan string, 1), make(chan bool, 1)
		engine.GET("/", func(c *gin.Context) {
			clientGone <- c.Stream(func(io.Writer) bool {
				select {
				case event := <-events:
					c.SSEvent("tick", event)
				case <-c.Request.Context().Done():
				}
				return true
			})
		})
		v.serve(engine)

		events <- "one"
		stream := v.get("/")
		stream.expectNext("event:tick\ndata:one\n\n")
		events <- "two"
		stream.expectNext("event:tick\ndata:two\n\n")
		stream.Body.Close()
		equal(v, "what Stream returned", rig.Receive(v, clientGone), true)
	})
}

func TestGinRecoversFromAPanic(t *testing.T) {
	onEach(t, allWires, func(v *visit) {
		engine := gin.New()
		engine.Use(gin.RecoveryWithWriter(v.Output()))
		engine.GET("/panic", func(*gin.Context) { panic("on purpose") })
		engine.GET("/fine", func(c *gin.Context) { c.JSON(http.StatusOK, []int{1}) })
		v.serve(engine)

		v.get("/panic").expect(http.StatusInternalServerError, "")
		v.get("/fine").expect(http.StatusOK, "[1]")
	})
}
