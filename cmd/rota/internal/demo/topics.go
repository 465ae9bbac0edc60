package demo

import (
	"fmt"
	"net/http"
	"net/url"

	"github.com/rota/rota/server"
)

const maxTopicName = 256

func topicName(query url.Values) (string, error) {
	name := query.Get("topic")
	if name == "" || len(name) > maxTopicName {
		return "", server.Error(http.StatusBadRequest, fmt.Sprintf("parameter topic must have from 1 to %d bytes", maxTopicName))
	}
	return name, nil
}

// publish answers once the message has its place in the topic's history.
func publish(topics *server.Topics) server.HandlerFunc {
	return func(w *server.Response, r *server.Request) error {
		query := r.Query()
		topic, err := topicName(query)
		if err != nil {
			return err
		}
		if !query.Has("text") {
			return server.Error(http.StatusBadRequest, "parameter text is missing")
		}
		_, err = topics.PublishWait(r.Task(), topic, []byte(query.Get("text")))
		if err != nil {
			return err
		}
		return w.Text(http.StatusOK, "ok")
	}
}

func subscribe(topics *server.Topics) server.HandlerFunc {
	return func(w *server.Response, r *server.Request) error {
		topic, err := topicName(r.Query())
		if err != nil {
			return err
		}
		stream, err := w.Events()
		if err != nil {
			return err
		}
		if err := stream.Subscribe(topics, topic); err != nil {
			return err
		}
		return stream.Wait()
	}
}
