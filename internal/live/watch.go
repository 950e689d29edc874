package live

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodedrift/nodedrift/internal/source"
	"github.com/nodedrift/nodedrift/rollup"
)

// Watcher receives a cluster's state as it changes.
type Watcher struct {
	// Visit is called at the start, after changes, and every second, since time alone changes
	// answers. It is never called while the connection is down. An error from it ends the watch.
	Visit func(State) error
	// Interrupted is told why the watch is starting over.
	Interrupted func(error)
}

// final marks an error that starting over cannot mend.
type final struct{ error }

// errNewKinds means that the objects now refer to something that is not being watched.
var errNewKinds = errors.New("there are new kinds to watch")

// ErrListAgain is for Visit to return, to be called next with a fresh list.
var ErrListAgain = errors.New("list again")

// Watch lists the cluster and follows it until the context ends or Visit fails. It fails at once
// if the first list does. After that it lists again whenever a watch cannot be resumed.
func (c *Client) Watch(ctx context.Context, w Watcher) error {
	const longestPause = 8 * time.Second
	pause, connected := time.Duration(0), false
	// A server that is starting refuses kinds for a moment, and a refused kind is not watched. So after
	// an interruption, a warning that the last list did not have is believed only once it has lasted.
	var known []string
	retries := 0
	for {
		started := time.Now()
		s := newStore(source.NewCollector())
		positions, err := c.listAll(ctx, s)
		if err == nil {
			warnings := Lines(s.state().Warnings)
			i := slices.IndexFunc(warnings, func(w string) bool { return !slices.Contains(known, w) })
			if i >= 0 && retries > 0 {
				err, retries = errors.New(warnings[i]), retries-1
			} else {
				connected, known, retries = true, warnings, 4
				err = c.follow(ctx, s, positions, w.Visit)
			}
		}
		var stop final
		switch {
		case errors.As(err, &stop):
			if errors.Is(stop.error, ErrListAgain) {
				continue
			}
			return stop.error
		case ctx.Err() != nil && connected:
			return ctx.Err()
		case !connected:
			return err
		case errors.Is(err, errNewKinds):
			retries = 0
			continue
		}
		w.Interrupted(err)
		if pause = min(2*pause+250*time.Millisecond, longestPause); time.Since(started) > time.Minute {
			pause = 0
		}
		sleep(ctx, pause)
	}
}

func (c *Client) follow(ctx context.Context, s *store, positions []position, visit func(State) error) error {
	first := s.state()
	if err := visit(first); err != nil {
		return final{err}
	}
	kinds, namespaces := classKinds(first), snapshotNamespaces(first)
	changed := make(chan struct{}, 1)
	group, ctx := errgroup.WithContext(ctx)
	for _, p := range positions {
		group.Go(func() error { return c.watch(ctx, s, p, changed) })
	}
	group.Go(func() error {
		for {
			select {
			case <-ctx.Done():
			case <-changed:
			case <-time.After(time.Second):
			}
			if ctx.Err() != nil {
				return ctx.Err()
			}
			started, state := time.Now(), s.state()
			if !slices.Equal(classKinds(state), kinds) || !slices.Equal(snapshotNamespaces(state), namespaces) {
				return errNewKinds
			}
			if err := visit(state); err != nil {
				return final{err}
			}
			// However busy the cluster, evaluating it takes a fifth of the time at most.
			sleep(ctx, max(100*time.Millisecond, 4*time.Since(started)))
		}
	})
	return group.Wait()
}

// watch resumes a watch that the server has closed, and fails on anything else.
func (c *Client) watch(ctx context.Context, s *store, p position, changed chan<- struct{}) error {
	for resumed := false; ; resumed = true {
		opened := time.Now()
		stream, err := c.request(p.resource).Param("watch", "true").Param("allowWatchBookmarks", "true").
			Param("resourceVersion", p.version).Stream(ctx)
		// What was allowed a moment ago may be refused only because the server is starting.
		switch forbidden := apierrors.IsForbidden(err) && !resumed; {
		case forbidden && p.optional && !isClass(p.resource):
			s.warn("WatchRefused", c.explain("watch", p.resource, err).Error())
			return nil
		case forbidden:
			return final{c.explain("watch", p.resource, err)}
		case err != nil:
			return c.explain("watch", p.resource, err)
		}
		err = s.addEvents(&p, stream, changed)
		_ = stream.Close()
		if !errors.Is(err, io.EOF) {
			return fmt.Errorf("the watch of %s broke: %w", p.name, err)
		}
		sleep(ctx, time.Second-time.Since(opened))
	}
}

// isClass finds the optional kinds whose stale copy could end a wait too early.
func isClass(r resource) bool {
	return !slices.ContainsFunc(rollup.Reads(), func(k rollup.Kind) bool { return k.Kind == r.kind })
}

func (s *store) addEvents(p *position, stream io.Reader, changed chan<- struct{}) error {
	for decoder := json.NewDecoder(stream); ; {
		var raw json.RawMessage
		if err := decoder.Decode(&raw); err != nil {
			return err
		}
		var event struct {
			Type   string
			Object struct {
				Metadata metav1.ListMeta
				Message  json.RawMessage
			}
		}
		if err := json.Unmarshal(raw, &event); err != nil {
			return err
		}
		if event.Type == "ERROR" {
			return fmt.Errorf("the server says %s", event.Object.Message)
		}
		p.version = event.Object.Metadata.ResourceVersion
		if event.Type == "BOOKMARK" {
			continue
		}
		if _, _, err := s.add(p.resource, raw); err != nil {
			return err
		}
		select {
		case changed <- struct{}{}:
		default:
		}
	}
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
